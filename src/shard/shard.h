#pragma once

#include <optional>
#include <string>

#include "core/fleet.h"
#include "core/map.h"
#include "pg/connection.h"

// A shard's own record of which fleet it is in and what it owns.
namespace ballast::shard {

struct Identity {
  std::string fleet;
  std::string name;
  RangeSet owned;
  std::int64_t stamp = 0;
  std::int64_t version = 0;
  bool standby = false;
};

[[nodiscard]] pg::Address address(const Shard& shard);

// Nothing if ballast is not installed there. Fails with `refused` for another format.
[[nodiscard]] std::optional<Identity> identity(pg::Connection& connection);

// Fails with `refused` unless the database is that shard of that fleet, and is not a standby.
void require_identity(pg::Connection& connection, const Fleet& fleet, const std::string& name);

// Connects, and checks the identity.
[[nodiscard]] pg::Connection open(const Fleet& fleet, const std::string& name);

// Creates the shard's schema, owning what `map` gives it. Call in a transaction. It fences no
// table: see install_fence().
void install(pg::Connection& connection, const Fleet& fleet, const Map& map,
             const std::string& name, const Locator& locate);

// Tells a shard who owns the other ranges, for its error messages. Ownership does not change.
void tell_of_map(pg::Connection& connection, const Map& map);

}  // namespace ballast::shard
