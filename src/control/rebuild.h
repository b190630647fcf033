#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "control/rebuild_layout.h"
#include "move/rebuild/details.h"

// `repartition` and `reclaim`: one move of kind `rebuild` for each shard.
namespace ballast::control {

struct RebuildRequest {
  std::string table;                    // As it was typed; or the pattern of whole tables.
  std::optional<LayoutRequest> layout;  // Nothing for `reclaim`.
  std::optional<std::string> shard;     // Otherwise each that has the table.
};

// What there is to do for one table on one shard.
struct RebuildTask {
  std::string shard;
  move::Rebuild rebuild;
  std::int64_t live_bytes = 0;
  std::int64_t unfinished = 0;  // The move that has begun it, or 0.
  bool done = false;
};

// Looks at every shard first, and changes nothing. Fails with `refused`, listing all obstacles.
[[nodiscard]] std::vector<RebuildTask> plan_rebuild(pg::Connection& catalog,
                                                    const RebuildRequest& request);

// Gives the task's move, recording it unless it has begun. Fails with `refused` if another move
// has come to involve the shard.
std::int64_t request_rebuild(pg::Connection& catalog, const RebuildTask& task);

}  // namespace ballast::control
