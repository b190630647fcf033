#pragma once

#include <functional>
#include <string>
#include <vector>

#include "catalog/moves.h"
#include "cli/command.h"

namespace ballast::cli {

[[nodiscard]] Option move_argument(const std::string& otherwise);

// The move that MOVE names, or without it every move that `applies`. A named move is given
// whatever its stage. Fails with `invalid` if there is no such move.
[[nodiscard]] std::vector<catalog::Move> chosen_moves(
    const Arguments& arguments, pg::Connection& catalog,
    const std::function<bool(const catalog::Move&)>& applies);

[[nodiscard]] std::vector<std::int64_t> ids_of(const std::vector<catalog::Move>& moves);
// "move 3", "moves 3, 4"
[[nodiscard]] std::string name_moves(const std::vector<catalog::Move>& moves);

}  // namespace ballast::cli
