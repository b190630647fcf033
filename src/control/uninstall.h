#pragma once

#include <string>
#include <vector>

#include "pg/connection.h"
#include "shard/preflight.h"

namespace ballast::control {

// The application's objects that lie in ballast's schema or depend on it.
[[nodiscard]] std::vector<shard::Finding> obstacles_to_uninstall(pg::Connection& connection);

// Takes the triggers, slots, publications and schema of ballast out of one database, a catalog
// there included. Safe to call again. Fails with `refused` rather than drop anything else.
void uninstall_from(pg::Connection& connection, const std::string& fleet_id);

// Does so for every shard, and last for the catalog. Gives the shards' names. Fails with `refused`,
// having changed nothing, while a move is open or any database has an obstacle.
std::vector<std::string> uninstall_fleet(pg::Connection& catalog);

// Does so for a database that "shard remove" left fenced, and says whether there was anything.
bool uninstall_former_shard(const std::string& url);

}  // namespace ballast::control
