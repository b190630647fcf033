#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "cli/catalog_access.h"
#include "cli/run_moves.h"
#include "control/requests.h"
#include "control/salting.h"
#include "os/log.h"

namespace ballast::cli {
namespace {

using Kind = Option::Kind;

std::string key_argument(const Arguments& arguments, pg::Connection& catalog) {
  return canonical_key(catalog::load_fleet(catalog).key.type, arguments.text("KEY"));
}

// With those that an earlier run left unfinished.
int move_ways(const Arguments& arguments, pg::Connection& catalog, const std::string& key,
              const std::vector<catalog::MoveRequest>& requests) {
  control::request_moves(catalog, requests);
  return run_moves(arguments, control::moving_ways(catalog, key));
}

int run_salt(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  const control::SaltRequest salt{key_argument(arguments, catalog), arguments.text("--by"),
                                  static_cast<int>(std::clamp<std::int64_t>(
                                      arguments.integer("--ways").value_or(0), 0, most_ways + 1)),
                                  arguments.values("--to")};
  const std::vector<catalog::MoveRequest> requests = control::moves_to_salt(catalog, salt);
  if (requests.empty() && control::moving_ways(catalog, salt.key).empty()) {
    return nothing_to_do(arguments,
                         fmt::format("Key {} is already spread; nothing to move.", salt.key));
  }
  confirm_moves(
      arguments,
      fmt::format("Spread key {} over shards by \"{}\"? Its writes must then name that column too.",
                  salt.key, salt.column));
  control::declare_salt(catalog, salt);
  return move_ways(arguments, catalog, salt.key, requests);
}

int run_unsalt(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  const std::string key = key_argument(arguments, catalog);
  const std::vector<catalog::MoveRequest> requests = control::moves_to_unsalt(catalog, key);
  if (requests.empty() && control::moving_ways(catalog, key).empty()) {
    const bool dropped = control::drop_salt(catalog, key);
    return nothing_to_do(arguments,
                         fmt::format("Key {} is {} salted.", key, dropped ? "no longer" : "not"));
  }
  confirm_moves(arguments, fmt::format("Bring all rows of key {} back onto one shard?", key));
  const int status = move_ways(arguments, catalog, key, requests);
  catalog = open_catalog(arguments);  // It may have restarted meanwhile.
  if (control::drop_salt(catalog, key)) log::info("Key {} is no longer salted.", key);
  return status;
}

const Registration salt_command(
    {"salt", "Spread one key's rows over several shards by a second column",
     "ballast salt 42 --by id --ways 4",
     with_move_options({{"KEY", Kind::required, "The key"},
                        {"--by", Kind::required, "The second column"},
                        {"--ways", Kind::required, "How many parts to make of it"},
                        {"--to", Kind::repeated,
                         "A shard to use besides the key's own (default: any)"}}),
     run_salt});

const Registration unsalt_command({"unsalt", "Bring a salted key's rows back onto one shard",
                                   "ballast unsalt 42",
                                   with_move_options({{"KEY", Kind::required, "The key"}}),
                                   run_unsalt});

}  // namespace
}  // namespace ballast::cli
