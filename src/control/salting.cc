#include "control/salting.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "core/error.h"
#include "core/shell_word.h"
#include "core/whole_tables.h"
#include "shard/salt_obstacles.h"
#include "shard/shard.h"

namespace ballast::control {
namespace {

using catalog::MoveRequest;

std::vector<MoveRequest> moves_between(const std::string& key, const Salt& now,
                                       const std::vector<std::string>& wanted, const char* reason) {
  std::map<std::pair<std::string, std::string>, std::set<int>> routes;
  const int count = static_cast<int>(wanted.size());
  for (int way = 0; way < count; ++way) {
    if (now.owners[way] != wanted[way]) routes[{now.owners[way], wanted[way]}].insert(way);
  }
  std::vector<MoveRequest> requests;
  requests.reserve(routes.size());
  for (auto& [route, ways] : routes) {
    requests.push_back({route.first,
                        route.second,
                        {.ways = Ways{key, now.column, count, std::move(ways)}},
                        reason});
  }
  return requests;
}

// The key's own shard first, then the ones with fewest ways of other keys.
std::vector<std::string> spread_over(const Fleet& fleet, const Map& map, const Salt& now,
                                     const SaltRequest& request) {
  std::vector<std::string> shards{now.owners.front()};
  const auto add = [&shards](const std::string& name) {
    if (!std::ranges::contains(shards, name)) shards.push_back(name);
  };
  for (const std::string& name : request.shards) add(fleet.shard(name).name);
  if (request.shards.empty()) {
    std::multimap<std::int64_t, std::string> by_ways;
    for (const Shard& shard : fleet.shards) {
      std::int64_t ways = 0;
      for (const auto& [key, salt] : map.salts)
        ways += key == request.key ? 0 : std::ranges::count(salt.owners, shard.name);
      if (!shard.cordoned) by_ways.emplace(ways, shard.name);
    }
    for (const auto& [ways, name] : by_ways) add(name);
  }
  if (shards.size() < 2) {
    throw Error(
        ErrorKind::refused,
        fmt::format("cannot salt key {}: there is no other shard to spread it over", request.key),
        "", R"(Name one with --to, or add one with "ballast shard add".)");
  }
  return shards;
}

}  // namespace

std::vector<MoveRequest> moves_to_salt(pg::Connection& catalog, const SaltRequest& request) {
  if (request.ways < 2 || request.ways > most_ways) {
    throw Error(ErrorKind::invalid, fmt::format("--ways must be from 2 to {}", most_ways));
  }
  const Fleet fleet = catalog::load_fleet(catalog);
  if (has_whole_tables(fleet)) {
    throw Error(ErrorKind::refused, "cannot salt a key of a fleet with whole tables",
                "A key's rows stay in its bucket's tables.", "Give the bucket a shard of its own.");
  }
  if (!fleet.key.parts.empty()) {
    throw Error(ErrorKind::refused, "cannot salt a composite key", "",
                R"(Give it a shard of its own with "ballast move --key".)");
  }
  const Map map = catalog::load_map(catalog);
  const std::string& home =
      owner(map, request.key, catalog::locator(catalog, fleet.key)(request.key));
  Salt now{request.column, std::vector(request.ways, home)};
  if (const auto salt = map.salts.find(request.key); salt != map.salts.end()) now = salt->second;
  if (now.column != request.column || std::ssize(now.owners) != request.ways) {
    throw Error(ErrorKind::refused,
                fmt::format("key {} is already salted {} ways by \"{}\"", request.key,
                            now.owners.size(), now.column),
                "", fmt::format("Run \"ballast unsalt {}\" first.", shell_word(request.key)));
  }
  pg::Connection connection = shard::open(fleet, home);
  shard::refuse_if_blocked("salt", shard::salt_obstacles(connection, fleet.tables, request.column));

  // Run again without --to, it leaves a key that is spread alone.
  if (request.shards.empty() && moving_ways(catalog, request.key).empty() &&
      std::ranges::count(now.owners, home) < request.ways)
    return {};
  const std::vector<std::string> shards = spread_over(fleet, map, now, request);
  std::vector<std::string> wanted;
  wanted.reserve(request.ways);
  for (int way = 0; way < request.ways; ++way) wanted.push_back(shards[way % shards.size()]);
  return moves_between(request.key, now, wanted, "salt");
}

void declare_salt(pg::Connection& catalog, const SaltRequest& request) {
  pg::Transaction transaction = catalog::begin_locking_fleet(catalog);
  const Map map = catalog::load_map(catalog);
  if (map.salts.contains(request.key)) return;
  const Position position =
      catalog::locator(catalog, catalog::load_fleet(catalog).key)(request.key);
  for (const catalog::Move& move : catalog::load_open_moves(catalog)) {
    if (!move.slice.contains(request.key, position)) continue;
    throw Error(ErrorKind::refused,
                fmt::format("cannot salt key {}: move {} still involves it", request.key, move.id),
                fmt::format("That move is {}.", to_string(move.stage)),
                R"(Finish it, and run "ballast cleanup", first.)");
  }
  Map next = map;
  const std::string home = owner(map, request.key, position);
  next.pins[request.key] = home;
  next.salts[request.key] = {request.column, std::vector(request.ways, home)};
  catalog::publish_map(
      catalog, map, next,
      fmt::format("salted key {} {} ways by {}", request.key, request.ways, request.column));
  transaction.commit();
}

std::vector<MoveRequest> moves_to_unsalt(pg::Connection& catalog, const std::string& key) {
  const Map map = catalog::load_map(catalog);
  const auto salt = map.salts.find(key);
  if (salt == map.salts.end()) return {};
  const std::vector<std::string>& owners = salt->second.owners;
  return moves_between(key, salt->second, std::vector(owners.size(), owners.front()), "unsalt");
}

bool drop_salt(pg::Connection& catalog, const std::string& key) {
  pg::Transaction transaction = catalog::begin_locking_fleet(catalog);
  if (!moves_to_unsalt(catalog, key).empty() || !moving_ways(catalog, key).empty()) return false;
  const Map map = catalog::load_map(catalog);
  Map next = map;
  if (next.salts.erase(key) == 0) return false;
  catalog::publish_map(catalog, map, next, "unsalted key " + key);
  transaction.commit();
  return true;
}

std::vector<std::int64_t> moving_ways(pg::Connection& catalog, const std::string& key) {
  std::vector<std::int64_t> ids;
  for (const catalog::Move& move : catalog::load_open_moves(catalog)) {
    if (move.unfinished() && move.slice.ways && move.slice.ways->key == key) ids.push_back(move.id);
  }
  return ids;
}

}  // namespace ballast::control
