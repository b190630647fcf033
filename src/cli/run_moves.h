#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/command.h"

namespace ballast::cli {

// `options` plus --max-rate and --hold, for a command that starts moves.
[[nodiscard]] std::vector<Option> with_move_options(std::vector<Option> options);

// Asks `question`, adding that the application must follow the map if no router is known.
void confirm_moves(const Arguments& arguments, const std::string& question);

// Applies --max-rate to the moves, drives them through cutover (or to `ready` under --hold) with
// progress on stderr, and prints the result. Gives the exit status.
int run_moves(const Arguments& arguments, const std::vector<std::int64_t>& moves);

}  // namespace ballast::cli
