#pragma once

#include <cstdint>
#include <vector>

#include "catalog/moves.h"
#include "pg/connection.h"

namespace ballast::control {

// In a convoy, the moves that leave one shard share a scan of it.
enum class Travel : std::uint8_t { alone, in_convoys };

// How the operator wants moves made.
struct Terms {
  std::string max_rate;
  catalog::Method method = catalog::Method::online;
  std::string version_column;  // For dual writes.
  bool accepts_loss = false;   // For a move back.

  [[nodiscard]] catalog::MoveRequest applied_to(catalog::MoveRequest request) const {
    request.max_rate = max_rate;
    request.method = method;
    request.details = version_column;
    request.accepts_loss = accepts_loss;
    return request;
  }
};

// Records moves at `planned`, all or none, and gives their ids in the same order. A request that
// equals an unfinished move gives that move's id. Fails with `refused`, having changed nothing,
// if a source does not own its slice, another move has some of it, a target is cordoned, or
// preflight finds obstacles.
std::vector<std::int64_t> request_moves(pg::Connection& catalog,
                                        const std::vector<catalog::MoveRequest>& requests,
                                        Travel travel = Travel::alone);

// Fails with `refused` from the start of a rekey until its cleanup.
void require_no_rekey(const std::vector<catalog::Move>& moves, const std::string& action);

}  // namespace ballast::control
