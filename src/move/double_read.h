#pragma once

#include <optional>
#include <string>
#include <vector>

#include "move/lanes.h"
#include "move/moving_table.h"

// Reads the same rows from both shards the way an application does, through the indexes, and
// compares their text. It shares nothing with the digests of a proof.
namespace ballast::move {

struct DoubleReads {
  std::int64_t count = 0;
  std::optional<std::string> mismatch;  // Names the table and the row.

  DoubleReads& operator+=(const DoubleReads& more) {
    count += more.count;
    if (!mismatch) mismatch = more.mismatch;
    return *this;
  }
};

// The rows that the source finds in `from_where`, up to `most`. Call inside a round.
DoubleReads double_read_rows(Lane& lane, const Job& job, const MovingTable& table,
                             const std::string& from_where, int most);
// Rows from all over the slice.
DoubleReads double_read_sample(Lane& lane, const Job& job, const MovingTable& table, int most);
// The first rows of each key, on either shard. Skips a table whose key has no index.
DoubleReads double_read_keys(Lane& lane, const Job& job, const MovingTable& table,
                             const std::vector<std::string>& keys);

}  // namespace ballast::move
