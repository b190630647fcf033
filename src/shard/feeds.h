#pragma once

#include <string>
#include <vector>

#include "core/fleet.h"
#include "pg/connection.h"
#include "shard/sequence_math.h"

namespace ballast::shard {

// A column of a sharded table that takes its values from a sequence.
struct Feed {
  TableName table;
  std::string column;
  bool is_key = false;      // It is the shard column.
  bool fleet_wide = false;  // A unique index holds it without the shard column.
  bool wide = false;        // Both column and sequence have 64 bits.
  bool verbatim = false;    // It is an integer that holds the sequence's values as they are.
  std::string expression;   // Otherwise its default, less the sequence's name.
  bool owned = false;       // This role may read and alter the sequence.
  Sequence sequence;        // Its value is read only if `owned`.
};

// In the order of the fleet's tables. Takes two round trips at most.
[[nodiscard]] std::vector<Feed> describe_feeds(pg::Connection& connection, const Fleet& fleet);

// The feed of the same column on another shard, if ballast is to keep the two apart. It does not
// where keys themselves are issued, where a sequence cycles, or where each shard's default mixes
// in something of its own.
[[nodiscard]] const Feed* rival_of(const Feed& feed, const std::vector<Feed>& others);

}  // namespace ballast::shard
