#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "control/requests.h"
#include "pg/connection.h"
#include "plan/plan.h"

// Turning a plan into moves. All of it can be done again after a crash.
namespace ballast::control {

struct Remainder {
  std::vector<std::int64_t> unfinished;        // Requested already.
  std::vector<catalog::MoveRequest> requests;  // Not yet, or aborted.
  bool canary = false;                         // The plan's first move has yet to succeed, alone.

  [[nodiscard]] bool empty() const { return unfinished.empty() && requests.empty(); }
};

// What is left to do of a plan. Fails with `refused` if it is another fleet's, or if moves are left
// to request and the map has changed other than by its own moves and those that it counted.
[[nodiscard]] Remainder remainder_of(pg::Connection& catalog, const plan::Plan& plan);

// Requests what is left, or with `canary_only` just the canary, and gives the plan's unfinished
// moves. Fails with `refused`, having changed nothing, as request_moves() and remainder_of() do, or
// if a target lacks room or standbys.
std::vector<std::int64_t> begin_plan(pg::Connection& catalog, const plan::Plan& plan,
                                     const Terms& terms = {}, bool canary_only = false);

// The plan that was last begun, if it was cut short rather than finished or aborted.
[[nodiscard]] std::optional<plan::Plan> interrupted_plan(pg::Connection& catalog);

}  // namespace ballast::control
