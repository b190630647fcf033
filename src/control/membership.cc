#include "control/membership.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "catalog/rekeys.h"
#include "control/config.h"
#include "control/drift.h"
#include "control/members.h"
#include "core/error.h"
#include "core/shell_word.h"
#include "move/cargo.h"
#include "pg/keywords.h"
#include "shard/fence_state.h"
#include "shard/shard.h"
#include "shard/transfer.h"

namespace ballast::control {
namespace {

void require_empty_handed(const Map& map, const std::string& name) {
  Slice owned{ranges_of(map, name)};
  for (const auto& [key, shard] : map.pins) {
    if (shard == name) owned.keys.insert(key);
  }
  for (const auto& [key, salt] : map.salts) {
    if (!std::ranges::contains(salt.owners, name)) continue;
    throw Error(
        ErrorKind::refused,
        fmt::format("cannot remove shard \"{}\": it still owns part of salted key {}", name, key),
        "", fmt::format("Run \"ballast unsalt {}\" first.", shell_word(key)));
  }
  if (owned.empty()) return;
  throw Error(ErrorKind::refused,
              fmt::format("cannot remove shard \"{}\": it still owns {}", name, summarize(owned)),
              "",
              fmt::format(R"(Run "ballast shard drain {}" and "ballast cleanup" first.)",
                          shell_word(name)));
}

// Two primaries of one shard would both take its writes (I1).
void require_out_of_service(const Fleet& fleet, const Shard& old, pg::Connection& successor,
                            bool ignore_old) {
  try {
    pg::Connection predecessor = shard::open(fleet, old.name);
    if (repeated_database({&predecessor, &successor}) != nullptr) return;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::interrupted) throw;
    // A server that is out of connections, say, goes on serving those that it has.
    if (error.kind() != ErrorKind::connection_lost || ignore_old || !pg::answers(old.url)) return;
    throw Error(
        ErrorKind::refused,
        fmt::format("the old server of shard \"{}\" is running, but lets ballast in no more",
                    old.name),
        error.detail(), "Stop it. If it can take no write for this shard, pass --ignore-old.");
  }
  throw Error(ErrorKind::refused,
              fmt::format("the old address of shard \"{}\" still leads to a primary", old.name),
              "Both servers would accept writes for the same keys.",
              "Stop the old server, or make it a standby, then run the command again.");
}

// Makes the shard's own record agree with the map, whatever rows it has.
void catch_up(pg::Connection& catalog, pg::Connection& connection, const Fleet& fleet,
              const Map& map, const std::string& name,
              const std::vector<catalog::Move>& forgotten) {
  for (const catalog::Move& move : forgotten) {
    const bool outbound = move.from == name;
    const std::int64_t claim =
        connection.query("SELECT max(claim) FROM ballast.transfer WHERE move = $1", {move.id})[0]
            .integer(0);
    const std::string& peer = outbound ? move.to : move.from;
    const move::Cargo cargo = move::load_cargo(catalog, move);
    const shard::Transfer transfer{move.id, claim, outbound,
                                   move.kind == catalog::Kind::rekey ? "" : peer,
                                   (outbound ? cargo.source : cargo.target).switched};
    shard::record_claim(connection, transfer);
    shard::arm(connection, fleet.key, transfer);
    pg::Transaction transaction(connection);
    connection.query("SELECT ballast.switch($1, true, $2, $3)",
                     {move.id, stamp_of_move(move.id), move.version});
    connection.query("UPDATE ballast.transfer SET fenced = false WHERE move = $1", {move.id});
    shard::rewrite_fence(connection, fleet.key);
    transaction.commit();
  }
  shard::tell_of_map(connection, map);
}

std::vector<catalog::Move> require_explained(pg::Connection& catalog, pg::Connection& successor,
                                             const Map& map, bool accept_loss) {
  const shard::Identity identity = shard::identity(successor).value_or(shard::Identity{});
  const auto forgotten =
      forgotten_moves(identity, map, ownership_history(catalog, catalog::load_fleet(catalog)));
  if (!forgotten) {
    throw Error(ErrorKind::refused,
                fmt::format("that database and map version {} disagree on what {} owns",
                            map.version, successor.label()),
                fmt::format("By its own record it owns {}, and no move explains that.",
                            summarize(identity.owned)),
                "Check that the catalog is not itself a lagging copy.");
  }
  if (!accept_loss &&
      std::any_of(forgotten->begin(), forgotten->end(),
                  [&](const catalog::Move& move) { return move.to == identity.name; })) {
    throw Error(ErrorKind::refused,
                "that database lacks rows that the map gives to " + successor.label(),
                fmt::format("It lost {}, and every write since.",
                            describe_forgotten(identity.name, *forgotten)),
                "Promote a standby that has them. Or pass --accept-loss, and restore the rows from "
                "the shard they came from, which keeps them until cleanup.");
  }
  return *forgotten;
}

// The fleet of an open rekey that is not in force, if the database is a shard of that.
std::optional<Fleet> other_fleet_of(pg::Connection& catalog, const Fleet& fleet,
                                    pg::Connection& connection) {
  const auto identity = shard::identity(connection);
  if (!identity || identity->fleet == fleet.id) return std::nullopt;
  for (const catalog::Move& move : catalog::load_open_moves(catalog)) {
    if (move.kind != catalog::Kind::rekey) continue;
    const catalog::Rekey rekey = catalog::load_rekey(catalog, move.plan);
    if (rekey.before.id == identity->fleet) return rekey.before;
    if (rekey.after.id == identity->fleet) return rekey.after;
  }
  return std::nullopt;
}

// The moves by which a rekey has left that shard of a retired fleet, without its knowing.
std::vector<catalog::Move> missed_departures(pg::Connection& catalog, pg::Connection& connection,
                                             const Fleet& retired, const std::string& name) {
  std::vector<catalog::Move> moves = catalog::load_open_moves(catalog);
  std::erase_if(moves, [&](const catalog::Move& move) {
    return move.from != name || !move.handed_over ||
           move::load_cargo(catalog, move).source.fleet.id != retired.id ||
           !connection.query("SELECT FROM ballast.transfer WHERE move = $1 AND switched", {move.id})
                .empty();
  });
  return moves;
}

// They were asked for before it was known that the old rows may be the only copy (I5).
void stop_moves_back(pg::Connection& catalog, const std::string& name,
                     const std::vector<catalog::Move>& forgotten, FleetChange& change) {
  const Locator locate = catalog::locator(catalog, catalog::load_fleet(catalog).key);
  for (const catalog::Move& move : catalog::load_open_moves(catalog)) {
    const auto undone = [&](const catalog::Move& lost) {
      return lost.from == move.to &&
             (move.kind == catalog::Kind::rekey || overlap(move.slice, lost.slice, locate));
    };
    if (move.from == name && std::ranges::any_of(forgotten, undone) &&
        catalog::request_abort(catalog, move.id)) {
      change.remarks.push_back(fmt::format(
          R"(Move {0} could overwrite the last copy of some rows; end it with "ballast abort {0}".)",
          move.id));
    }
  }
}

}  // namespace

FleetChange edit_shard(pg::Connection& catalog, const std::string& name,
                       const std::function<void(Shard&)>& edit) {
  const auto fields = [](const Shard& shard) {
    return std::tie(shard.weight, shard.capacity_bytes, shard.standbys, shard.cordoned,
                    shard.draining);
  };
  pg::Transaction transaction(catalog);
  const std::int64_t version = catalog::lock_fleet(catalog);
  const Fleet fleet = catalog::load_fleet(catalog);
  Shard shard = fleet.shard(name);
  edit(shard);
  validate(shard);
  catalog::save_shard(catalog, shard);
  transaction.commit();
  return {fields(shard) != fields(fleet.shard(name)), version};
}

FleetChange remove_shard(pg::Connection& catalog, const std::string& name) {
  lock_administration(catalog);
  pg::Transaction transaction = catalog::begin_locking_fleet(catalog);
  const Map map = catalog::load_map(catalog);
  if (!map.stamps.contains(name) &&
      !catalog.query("SELECT FROM ballast.map_version WHERE $1 = ANY (shards) LIMIT 1", {name})
           .empty()) {
    return {false, map.version};
  }
  std::ignore = catalog::load_fleet(catalog).shard(name);
  require_empty_handed(map, name);
  require_no_open_move(catalog, fmt::format("remove shard \"{}\"", name), name);
  catalog::remove_shard(catalog, name);
  FleetChange change{
      true, publish_membership(catalog, fmt::format("removed shard \"{}\"", name)).version};
  const auto host = shard::identity(catalog);
  change.remarks.emplace_back(
      host && host->name == name
          ? "Its database still holds the catalog, so keep it running."
          : R"(It goes on refusing writes until "ballast uninstall --former-shard URL".)");
  transaction.commit();
  return change;
}

FleetChange replace_shard(pg::Connection& catalog, const std::string& name, const std::string& url,
                          Waivers waivers) {
  lock_administration(catalog);
  const Fleet fleet = catalog::load_fleet(catalog);
  const Shard shard{name, url};
  validate(shard);
  pg::Connection successor(shard::address(shard));
  require_supported(successor);
  const std::optional<Fleet> other = other_fleet_of(catalog, fleet, successor);
  const Fleet& home = other ? *other : fleet;
  const Shard& old = home.shard(name);
  shard::require_identity(successor, home, name);
  if (url != old.url) require_out_of_service(home, old, successor, waivers.old_server);

  pg::Transaction transaction(catalog);
  const std::int64_t version = catalog::lock_fleet(catalog);
  catalog::readdress(catalog, home.id, name, url);
  if (other) {
    const std::vector<catalog::Move> missed = missed_departures(catalog, successor, home, name);
    if (!missed.empty()) catch_up(catalog, successor, home, Map{version}, name, missed);
    transaction.commit();
    return {url != old.url || !missed.empty(), version};
  }
  const Map map = catalog::load_map(catalog);
  const std::vector<catalog::Move> forgotten =
      require_explained(catalog, successor, map, waivers.lost_rows);
  if (url == old.url && forgotten.empty()) return {false, map.version};
  FleetChange change{true};
  if (!forgotten.empty()) {
    catch_up(catalog, successor, fleet, map, name, forgotten);
    change.remarks.push_back(
        fmt::format("It had lost {}, and every write since. It now follows the map.",
                    describe_forgotten(name, forgotten)));
    stop_moves_back(catalog, name, forgotten, change);
  }
  catalog.query("UPDATE ballast.member SET url = $2 WHERE name = $1", {name, url});
  change.version = publish_membership(catalog, fmt::format("replaced shard \"{}\"", name)).version;
  transaction.commit();
  return change;
}

}  // namespace ballast::control
