#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "catalog/moves.h"
#include "catalog/routers.h"
#include "core/fleet.h"
#include "core/stats.h"
#include "pg/connection.h"

namespace ballast::control {

struct ShardStatus {
  Shard shard;
  std::size_t ranges = 0;
  std::size_t pins = 0;
  // By the latest stats, with the moves that have switched since counted in.
  std::optional<double> bytes;
  std::optional<double> balance;  // Bytes over its fair share: 1 is even.
};

struct MoveStatus {
  catalog::Move move;
  std::string waiting;  // What holds it back, or holds its cleanup back.
  std::int64_t rows_proved = 0;
  std::int64_t double_reads = 0;
  // How long the fleet's earlier moves would have taken for its bytes.
  std::optional<Seconds> expected;
  bool straggler = false;
};

struct Status {
  std::int64_t version = 0;
  std::vector<ShardStatus> shards;
  std::vector<catalog::RouterState> routers;
  std::vector<MoveStatus> moves;  // Oldest first.
};

// What the slice weighs by the stats, taking rows as spread evenly within each measured range.
[[nodiscard]] double estimate_bytes(const Stats& stats, const Slice& slice);

// Reads the catalog alone, so it works with shards down.
[[nodiscard]] Status load_status(pg::Connection& catalog);

[[nodiscard]] nlohmann::ordered_json to_json(const MoveStatus& status);
[[nodiscard]] nlohmann::ordered_json to_json(const Status& status);

}  // namespace ballast::control
