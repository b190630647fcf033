#pragma once

#include <optional>
#include <string>

#include "core/fleet.h"
#include "core/map.h"
#include "pg/connection.h"

// The fleet as the catalog stores it. Functions here join the caller's transaction, if any.
namespace ballast::catalog {

[[nodiscard]] pg::Address address(const std::string& url);
[[nodiscard]] bool installed(pg::Connection& catalog);
// Fails with `refused`.
void require_installed(pg::Connection& catalog);
// Connects. Fails with `refused` if there is no catalog there, or one of another format.
[[nodiscard]] pg::Connection open(const std::string& url);

// Creates the schema and stores the fleet, with `first` as map version 1. Call in a transaction.
void create(pg::Connection& catalog, const Fleet& fleet, const Map& first);

[[nodiscard]] Fleet load_fleet(pg::Connection& catalog);

// Holds off every other change of the map, the fleet or its list of moves until the transaction
// ends, and gives the version in force.
std::int64_t lock_fleet(pg::Connection& catalog);
// A new transaction that does so.
[[nodiscard]] pg::Transaction begin_locking_fleet(pg::Connection& catalog);

void save_shard(pg::Connection& catalog, const Shard& shard);
void remove_shard(pg::Connection& catalog, const std::string& name);
// Replaces all that is known of the fleet but its settings. Call with a new map, under
// lock_fleet().
void replace_fleet(pg::Connection& catalog, const Fleet& before, const Fleet& after);
// Replaces the lists of sharded, reference and ignored tables.
void save_tables(pg::Connection& catalog, const Fleet& fleet);
// No value goes back to the default.
void save_setting(pg::Connection& catalog, const std::string& name,
                  const std::optional<std::string>& value);

// Asks the catalog only where the key function is SQL. The connection must outlive the result.
[[nodiscard]] Locator locator(pg::Connection& catalog, const KeyFunction& function);

// "user@host", for the record of who did what.
[[nodiscard]] std::string current_operator();

}  // namespace ballast::catalog
