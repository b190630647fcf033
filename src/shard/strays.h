#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "core/slice.h"
#include "pg/connection.h"

namespace ballast::shard {

// The rows of one table whose keys the shard does not own.
struct Strays {
  std::string shard;
  TableName table;
  std::int64_t rows = 0;
  std::int64_t rows_in_table = 0;
  bool estimated = false;  // The table is large, so both counts come from a sample of its pages.
  std::string example_key;
};

// One entry for each of the fleet's tables that could have any, given all that the shard may hold.
// Reads each such table, or at most about a gigabyte of it.
[[nodiscard]] std::vector<Strays> count_strays(pg::Connection& connection, const Fleet& fleet,
                                               const std::string& name,
                                               const std::vector<Slice>& held);

// Among a few rows of a few whole tables, those whose key is of another bucket than their table.
struct Misfiled {
  std::int64_t rows = 0;
  std::int64_t rows_read = 0;
};
[[nodiscard]] Misfiled sample_misfiled(pg::Connection& connection, const Fleet& fleet);

inline constexpr const char* strays_remedy =
    "A shard refuses writes to such rows. Carry them to their owner, or delete them, in a session "
    "that has run SET ballast.mover = 'on'.";

// A sentence without its full stop.
[[nodiscard]] std::string describe(const Strays& strays);

}  // namespace ballast::shard
