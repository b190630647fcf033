#include "cli/rekey_command.h"

#include <fmt/core.h>

#include "cli/catalog_access.h"
#include "cli/run_moves.h"
#include "control/rekey.h"

namespace ballast::cli {
namespace {

control::Confirm asking_about_moves(const Arguments& arguments) {
  return [&arguments](const std::string& question) { confirm_moves(arguments, question); };
}

int run_rekey(const Arguments& arguments) {
  const control::Config config = control::read_config(arguments.text("FILE"));
  std::vector<std::int64_t> moves;
  {
    pg::Connection catalog = open_catalog(arguments);
    moves =
        control::request_rekey(catalog, config, terms_of(arguments), asking_about_moves(arguments));
  }
  if (moves.empty())
    return nothing_to_do(arguments, "The fleet already has that key and those shards.");
  return run_moves(arguments, moves);
}

const Registration rekey_command(
    {"rekey", "Move the fleet to the key and shards of another config file, through cutover",
     "ballast rekey by-user.toml",
     with_move_options({{"FILE", Option::Kind::required,
                         "A ballast.toml with the new key, shard columns and empty databases"},
                        offline_option()}),
     run_rekey});

}  // namespace

int roll_back_rekey(const Arguments& arguments, pg::Connection& catalog,
                    const catalog::Move& move) {
  const std::vector<std::int64_t> moves = control::request_rekey_rollback(
      catalog, move, terms_of(arguments), asking_about_moves(arguments));
  if (moves.empty()) return nothing_to_do(arguments, "The rekey has already been rolled back.");
  return run_moves(arguments, moves);
}

}  // namespace ballast::cli
