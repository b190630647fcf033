#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "control/requests.h"
#include "move/drive.h"
#include "pg/connection.h"

namespace ballast::cli {

// `options` plus --max-rate and --hold, for a command that starts moves.
[[nodiscard]] std::vector<Option> with_move_options(std::vector<Option> options);

// Asks `question`, adding that the application must follow the map if no router is known.
void confirm_moves(const Arguments& arguments, const std::string& question);

// Applies --max-rate to the moves, drives them through cutover (or to `ready` under --hold) with
// progress on stderr, and prints the result. Gives the exit status.
int run_moves(const Arguments& arguments, const std::vector<std::int64_t>& moves);

// The same, to any goal.
int run_moves(const Arguments& arguments, const std::vector<std::int64_t>& moves, move::Goal goal);

[[nodiscard]] Option max_rate_option();
// Gives the moves the rate of --max-rate, if there is one.
void apply_max_rate(const Arguments& arguments, pg::Connection& catalog,
                    const std::vector<std::int64_t>& moves);

// Requests the moves' abort, and waits until they are undone: by their workers, or else by this
// one. Fails with `refused` if one has switched meanwhile.
void abort_and_wait(const Arguments& arguments, pg::Connection& catalog,
                    const std::vector<std::int64_t>& moves);

// Prints that there was nothing to do, in the shape of run_moves(), and gives 0.
int nothing_to_do(const Arguments& arguments, const std::string& message);

// Adds --offline and --dual-write too, for a command that starts moves.
[[nodiscard]] std::vector<Option> with_method_options(std::vector<Option> options);
[[nodiscard]] Option offline_option();
[[nodiscard]] control::Terms terms_of(const Arguments& arguments);

}  // namespace ballast::cli
