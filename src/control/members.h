#pragma once

#include <string>
#include <vector>

#include "catalog/moves.h"
#include "core/fleet.h"
#include "core/map.h"
#include "pg/connection.h"
#include "shard/preflight.h"

// What the commands that change a fleet's shards and tables have in common.
namespace ballast::control {

// Keeps other such commands away until the session ends. Fails with `refused` if one is running.
void lock_administration(pg::Connection& catalog);

// A connection to each shard, in order, with no check of who answers. Fails with
// `connection_lost`, naming every shard that is unreachable.
[[nodiscard]] std::vector<pg::Connection> connect_all(const std::vector<Shard>& shards);

// The same, and each must be the shard that the fleet takes it for.
[[nodiscard]] std::vector<pg::Connection> open_all(const Fleet& fleet);

// The first connection that leads to the same database as one before it, if any.
[[nodiscard]] pg::Connection* repeated_database(const std::vector<pg::Connection*>& connections);

// Fails with `invalid` if two of the shards share a database.
void require_distinct(std::vector<pg::Connection>& shards);

// Fails with `refused` unless the server is a primary of a version that ballast supports.
void require_supported(pg::Connection& connection);

// Fails with `refused` if the database has a schema "ballast" with anything in it.
void require_no_own_schema(pg::Connection& connection);

// Fails with `refused`, listing all that keeps any of the shards from being fenced.
void require_adoptable(const Fleet& fleet, const Map& map, std::vector<pg::Connection>& shards,
                       const std::string& action);

// The constraints of this shard's tables that a salted key with a way on it would break.
[[nodiscard]] std::vector<shard::Finding> broken_salts(const Fleet& fleet, const Map& map,
                                                       const std::string& name,
                                                       pg::Connection& connection);

// shard::install() in a transaction of its own.
void install_shard(pg::Connection& connection, const Fleet& fleet, const Map& map,
                   const std::string& name, const Locator& locate);

// Whether a shard, by its own record, owns anything or takes part in a move.
[[nodiscard]] bool shard_in_use(pg::Connection& shard);

// Publishes a version with the same owners, for the shards that the catalog now lists. Call in a
// transaction, under catalog::lock_fleet().
Map publish_membership(pg::Connection& catalog, const std::string& why);

// Fails with `refused` until a rekey is cleaned up, since its switch or rollback would undo the
// change.
void require_no_open_rekey(pg::Connection& catalog, const std::string& action);

// Fails with `refused` for the first move that is unfinished.
void require_no_unfinished_move(pg::Connection& catalog, const std::string& action);

// Fails with `refused` for the first move that is unfinished or has old rows awaiting cleanup.
// With `shard`, only its moves count.
void require_no_open_move(pg::Connection& catalog, const std::string& action,
                          const std::string& shard = {});

}  // namespace ballast::control
