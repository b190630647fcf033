#pragma once

#include <cstdint>
#include <vector>

#include "core/fleet.h"
#include "core/slice.h"
#include "core/stats.h"
#include "pg/connection.h"
#include "shard/table.h"

// Weighing the rows on one shard, whoever owns them.
namespace ballast::shard {

// What is cheap to ask.
struct Vitals {
  std::int64_t disk_bytes = 0;
  std::int64_t table_bytes = 0;
  std::int64_t changes = 0;
  std::int64_t max_wal_bytes = 0;
  std::int64_t standbys = 0;
  bool uncapped_slots = false;  // It could have a logical slot, and would never limit its WAL.
};

[[nodiscard]] Vitals read_vitals(pg::Connection& connection, const std::vector<Table>& tables);

struct SurveyRequest {
  std::vector<Position> cuts;  // Sorted. Each starts a new cell.
  KeySet keys;                 // To list, however small.
  std::int64_t cells = 0;      // About how many, apart from those that the cuts make.
  std::int64_t sample_bytes = 0;
  std::vector<Ways> salted;  // Every salted key, with the ways that this shard owns.
};

struct Survey {
  struct Cell {
    Position last = 0;  // The highest position that was seen in it.
    Load load;
  };

  std::vector<Cell> cells;     // In order, without the keys that the shard knows as pinned.
  std::vector<KeyStats> keys;  // Pinned, large or asked for; they name no shard.
  Load keyless;
  Load other_ways;  // Of salted keys. Their entries in `keys` leave these out.
  double error_bytes = 0;
  bool exact = true;
};

// Reads small tables whole. From a large one it takes one page out of each of many equal stretches,
// which needs no statistics, and is not misled by bloat or by rows that lie in order of key (B40).
[[nodiscard]] Survey survey(pg::Connection& connection, const std::vector<Table>& tables,
                            const KeyFunction& function, const SurveyRequest& request);

}  // namespace ballast::shard
