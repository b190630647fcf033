#include "control/rekey.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "catalog/rekeys.h"
#include "control/first_map.h"
#include "control/fleet_of.h"
#include "control/members.h"
#include "control/rekey_targets.h"
#include "core/error.h"
#include "move/gates.h"
#include "os/random.h"
#include "pg/url.h"
#include "plan/schemes.h"
#include "shard/shard.h"

namespace ballast::control {
namespace {

using catalog::Kind;
using catalog::Move;
using catalog::Rekey;
using Ids = std::vector<std::int64_t>;

// `tables` are those of the file, as the shards have them.
bool describes(const Config& config, const std::vector<ShardedTable>& tables, const Fleet& fleet) {
  const auto keyed_otherwise = [&fleet](const ShardedTable& table) {
    const auto known = std::ranges::find(fleet.tables, table.name, &ShardedTable::name);
    return known != fleet.tables.end() && known->key_columns != table.key_columns;
  };
  if (std::ranges::any_of(tables, keyed_otherwise)) return false;
  KeyFunction key = config.key;
  key.type = fleet.key.type;
  key.parts = fleet.key.parts;
  return key == fleet.key && std::ranges::all_of(config.shards, [&fleet](const Shard& listed) {
           return std::ranges::any_of(fleet.shards, [&listed](const Shard& member) {
             return member.name == listed.name &&
                    pg::parse_url(member.url) == pg::parse_url(listed.url);
           });
         });
}

Ids unfinished_of(const std::vector<Move>& moves, const std::string& rekey) {
  Ids ids;
  for (const Move& move : moves) {
    if (move.plan == rekey && move.unfinished()) ids.push_back(move.id);
  }
  return ids;
}

void require_same_catalog(const Config& config, const Fleet& fleet) {
  pg::Connection named(catalog::address(config.catalog));
  if (catalog::installed(named) && catalog::load_fleet(named).id == fleet.id) return;
  throw Error(ErrorKind::refused, "the new file names another catalog",
              "A rekey keeps the catalog where it is, so that routers can follow.",
              "Give it the same catalog as the fleet has now.");
}

// Positions by a key that is not in force come from one of its own shards.
std::map<std::string, Slice> holdings_of(const Fleet& fleet, const Map& map) {
  if (!map.salts.empty()) {
    throw Error(ErrorKind::refused,
                fmt::format("cannot rekey: key \"{}\" is salted", map.salts.begin()->first), "",
                R"(Run "ballast unsalt" first.)");
  }
  pg::Connection any = shard::open(fleet, fleet.shards.front().name);
  const Locator locate = pin_locator(any, fleet.key, map);
  std::map<std::string, Slice> slices;
  for (const Shard& shard : fleet.shards) {
    if (Slice slice = holdings(map, shard.name, locate); !slice.empty())
      slices[shard.name] = std::move(slice);
  }
  return slices;
}

// A convoy from each old shard to all the new ones. `still_possible` runs under the fleet's lock.
Ids record(pg::Connection& catalog, Rekey rekey, const catalog::MoveRequest& pattern,
           const std::function<void()>& still_possible) {
  const Map current = catalog::load_map(catalog);
  const std::map<std::string, Slice> leaving = holdings_of(rekey.before, current);
  const std::map<std::string, Slice> arriving = holdings_of(rekey.after, rekey.map);
  rekey.map.stamps.clear();
  for (const Shard& shard : rekey.after.shards) {
    pg::Connection connection = shard::open(rekey.after, shard.name);
    rekey.map.stamps[shard.name] = shard::identity(connection)->stamp;
  }

  pg::Transaction transaction(catalog);
  if (catalog::lock_fleet(catalog) != current.version) {
    throw Error(ErrorKind::timed_out, "the map changed meanwhile", "", "Run the command again.");
  }
  still_possible();
  Ids ids;
  for (const auto& [from, slice] : leaving) {
    std::optional<std::int64_t> convoy;
    for (const auto& [to, target_slice] : arriving) {
      catalog::MoveRequest request = pattern;
      request.from = from;
      request.to = to;
      request.slice = slice;
      request.plan = rekey.id;
      request.kind = Kind::rekey;
      request.details = catalog::rekey_details(target_slice);
      ids.push_back(catalog::create_move(catalog, request, convoy));
      convoy = convoy.value_or(ids.back());
      rekey.map.stamps[to] ^= stamp_of_move(ids.back());
    }
  }
  catalog::save_rekey(catalog, rekey);
  transaction.commit();
  return ids;
}

void require_way_back(const std::vector<Move>& moves, const std::string& rekey) {
  const auto refuse = [](const std::string& why, const std::string& hint) {
    return Error(ErrorKind::refused, "cannot roll the rekey back: " + why, "", hint);
  };
  for (const Move& move : moves) {
    if (move.plan != rekey) {
      if (move.unfinished())
        throw refuse(fmt::format("move {} is unfinished", move.id),
                     R"(Run "ballast resume" or "ballast abort" first.)");
    } else if (!published(move.stage)) {
      throw refuse("it has not switched", R"(Run "ballast abort".)");
    } else if (move.unfinished()) {
      throw refuse("its switch is not complete", R"(Run "ballast resume" first.)");
    } else if (move.stage != Stage::switched) {
      throw refuse("cleanup has deleted its old rows",
                   R"(Run "ballast rekey" with the old key, onto empty databases.)");
    }
  }
}

}  // namespace

Ids request_rekey(pg::Connection& catalog, const Config& config, const Terms& terms,
                  const Confirm& confirm) {
  lock_administration(catalog);
  const std::vector<Move> open = catalog::load_open_moves(catalog);
  const auto running = std::ranges::find_if(open, [](const Move& move) {
    return move.kind == Kind::rekey && move.unfinished() && move.stage != Stage::aborting;
  });
  Rekey rekey{os::random_token(), catalog::load_fleet(catalog)};
  std::vector<pg::Connection> old_shards = open_all(rekey.before);
  rekey.after = fleet_of(config, old_shards);
  if (running != open.end() &&
      describes(config, rekey.after.tables, catalog::load_rekey(catalog, running->plan).after)) {
    confirm("Go on with the rekey?");
    return unfinished_of(open, running->plan);
  }
  if (running == open.end() && describes(config, rekey.after.tables, rekey.before)) return {};
  require_same_catalog(config, rekey.before);
  const auto nothing_open = [&catalog] { require_no_open_move(catalog, "rekey"); };
  nothing_open();
  std::ignore = holdings_of(rekey.before, catalog::load_map(catalog));

  rekey.map = first_map(config, rekey.after, {});
  const std::string& placement = plan::placement_setting.name;
  rekey.settings = rekey.after.settings.values;
  rekey.settings.try_emplace(placement);
  furnish_rekey(rekey, old_shards, [&] {
    confirm(fmt::format(
        "Copy all rows of {} shard(s) onto {} new one(s), and switch the fleet to the new key?",
        rekey.before.shards.size(), rekey.after.shards.size()));
  });
  return record(catalog, std::move(rekey), terms.applied_to({.reason = "rekey"}), nothing_open);
}

Ids request_rekey_rollback(pg::Connection& catalog, const Move& move, const Terms& terms,
                           const Confirm& confirm) {
  const std::vector<Move> moves = catalog::load_moves(catalog);
  const std::int64_t first = std::ranges::find(moves, move.plan, &Move::plan)->id;
  for (const Move& undoing : moves) {
    if (undoing.undoes != first || undoing.stage >= Stage::aborting) continue;
    Ids ids = unfinished_of(moves, undoing.plan);
    if (!ids.empty()) confirm("Go on with the rollback?");
    return ids;
  }
  require_way_back(moves, move.plan);
  shard::SessionPool sessions;
  for (const Move& earlier : moves) {
    if (earlier.plan == move.plan && !terms.accepts_loss)
      move::require_disposable(catalog, sessions, earlier, earlier.slice);
  }
  const Rekey forward = catalog::load_rekey(catalog, move.plan);
  Rekey back{os::random_token(), forward.after, forward.before,
             catalog::load_map(catalog, move.version - 1), forward.former_settings};
  require_same_tables(back.before, back.after);
  confirm("Take the whole fleet back to its old key and shards?");
  return record(catalog, std::move(back),
                terms.applied_to({.reason = "rollback of a rekey", .undoes = first}),
                [&] { require_way_back(catalog::load_moves(catalog), move.plan); });
}

}  // namespace ballast::control
