#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/range.h"
#include "core/units.h"

namespace ballast {

// What some rows weigh. Bytes are those of live rows with their TOAST values and B-tree entries:
// bloat and free space do not move with a row, so they do not count.
struct Load {
  double bytes = 0;
  double rows = 0;
  double writes = 0;  // Rows a second.
  double reads = 0;   // Statements a second. Only routers can tell.

  Load& operator+=(const Load& other) {
    bytes += other.bytes;
    rows += other.rows;
    writes += other.writes;
    reads += other.reads;
    return *this;
  }
  [[nodiscard]] Load operator*(double factor) const {
    return {bytes * factor, rows * factor, writes * factor, reads * factor};
  }
  bool operator==(const Load&) const = default;
};

// A part of one span of the map, without the keys that are pinned inside it.
struct RangeStats {
  Range range;
  std::string shard;
  Load load;
};

// A pinned key, or a large or busy one. Only an unpinned key also counts towards its range. A
// salted key is pinned, and has an entry for each shard that owns some of its rows.
struct KeyStats {
  std::string key;
  Position position = 0;
  std::string shard;
  bool pinned = false;
  Load load;
};

struct ShardStats {
  std::string name;
  Load owned;
  // Rows that it holds and does not own: they await cleanup, or are being copied in.
  double foreign_bytes = 0;
  double foreign_rows = 0;
  double error_bytes = 0;        // Of owned.bytes, at 95% confidence.
  bool exact = true;             // Every page was read.
  std::int64_t table_bytes = 0;  // The sharded tables' files.
  std::int64_t disk_bytes = 0;   // The whole database's.
  std::int64_t changes = 0;      // The server's running count of rows written to those tables.
};

// Bytes on disk for each that stats count: page headers, padding and half-filled index pages.
inline constexpr double least_expansion = 1.25;
// A plan may fill a shard to the brim, and the shard changes a little before its moves run.
inline constexpr double planned_slack = 1.01;

// One measurement of a whole fleet.
struct Stats {
  std::int64_t version = 0;  // Of the map that says who owns what.
  Seconds age{};
  std::vector<ShardStats> shards;  // In the fleet's order.
  std::vector<RangeStats> ranges;  // Sorted, tiling the domain.
  std::vector<KeyStats> keys;      // By position.
};

}  // namespace ballast
