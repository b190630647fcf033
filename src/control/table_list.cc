#include "control/table_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "control/first_map.h"
#include "control/members.h"
#include "control/table_lookup.h"
#include "core/error.h"
#include "core/shell_word.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "shard/fence_triggers.h"
#include "shard/table.h"

namespace ballast::control {
namespace {

const ShardedTable* sharded(const Fleet& fleet, const TableName& name) {
  const auto found = std::find_if(fleet.tables.begin(), fleet.tables.end(),
                                  [&](const ShardedTable& table) { return table.name == name; });
  return found == fleet.tables.end() ? nullptr : &*found;
}

// Says whether any list had it.
bool unlist(Fleet& fleet, const TableName& name) {
  return std::erase_if(fleet.tables,
                       [&](const ShardedTable& table) { return table.name == name; }) +
             std::erase(fleet.reference, name) + std::erase(fleet.ignored, name) >
         0;
}

[[noreturn]] void refuse_listed(const ShardedTable& table) {
  throw Error(
      ErrorKind::refused,
      fmt::format(R"(table "{}" is sharded by "{}")", table.name.display(), table.sole_column()),
      "", fmt::format("Run \"ballast table remove {}\" first.", shell_word(table.name.display())));
}

std::string usual_column(const Fleet& fleet, pg::Connection& connection, const TableName& name) {
  const shard::Table table = shard::describe_tables(connection, {{name}}).front();
  std::set<std::string> candidates;
  for (const ShardedTable& other : fleet.tables) {
    if (table.column(other.sole_column()) != nullptr) candidates.insert(other.sole_column());
  }
  if (candidates.size() == 1) return *candidates.begin();
  throw Error(ErrorKind::invalid,
              fmt::format("cannot tell the shard column of table \"{}\"", name.display()), "",
              fmt::format("Name it: ballast table add {} COLUMN", shell_word(name.display())));
}

// A new map version, so that routers read the lists again.
std::int64_t publish_tables(pg::Connection& catalog, const Fleet& fleet, const std::string& why,
                            bool touches_moves) {
  pg::Transaction transaction(catalog);
  catalog::lock_fleet(catalog);
  if (touches_moves) require_no_unfinished_move(catalog, "change the sharded tables");
  catalog::save_tables(catalog, fleet);
  const std::int64_t version = publish_membership(catalog, why).version;
  transaction.commit();
  return version;
}

}  // namespace

FleetChange add_sharded_table(pg::Connection& catalog, const std::string& table,
                              const std::string& column, const Confirm& confirm) {
  lock_administration(catalog);
  Fleet fleet = catalog::load_fleet(catalog);
  const Map map = catalog::load_map(catalog);
  std::vector<pg::Connection> shards = open_all(fleet);
  pg::Connection& first = shards.front();
  const TableName name = find_table(table, list_tables(first), "on " + first.label());
  const ShardedTable* const listed = sharded(fleet, name);
  if (listed != nullptr && column.empty()) return {false, map.version};
  const ShardedTable added{
      name, {column.empty() ? usual_column(fleet, first, name) : find_column(first, name, column)}};
  if (listed != nullptr && *listed == added) return {false, map.version};
  if (listed != nullptr) refuse_listed(*listed);
  require_no_unfinished_move(catalog, "change the sharded tables");

  Fleet only_this = fleet;
  only_this.tables = {added};
  require_adoptable(only_this, shards, "add the table");
  FleetChange change{true};
  change.strays = survey(only_this, map, pin_locator(catalog, fleet.key, map), shards, confirm);
  // Cleanup would take them for old copies of rows that have moved.
  if (!change.strays.empty())
    require_no_open_move(catalog, "add a table that has rows on the wrong shard");
  unlist(fleet, name);
  fleet.tables.push_back(added);
  for (std::size_t index = 0; index < shards.size(); ++index) {
    shard::refuse_if_blocked("add the table",
                             broken_salts(fleet, map, fleet.shards[index].name, shards[index]));
  }
  try {
    for (pg::Connection& shard : shards) shard::install_fence(shard, {added});
    os::fault_point("table-add.fenced");
    change.version =
        publish_tables(catalog, fleet, fmt::format("added table \"{}\"", name.display()), true);
  } catch (const Error&) {
    // A lost catalog may have committed, and a listed table must keep its fence.
    if (!catalog.is_open()) throw;
    const os::Uninterruptible to_the_end;
    for (pg::Connection& shard : shards) {
      if (shard.is_open()) shard::remove_fence(shard, name);
    }
    throw;
  }
  return change;
}

FleetChange add_unsharded_table(pg::Connection& catalog, const std::string& table, Unsharded role) {
  lock_administration(catalog);
  Fleet fleet = catalog::load_fleet(catalog);
  const bool reference = role == Unsharded::reference;
  std::vector<pg::Connection> shards = open_all(fleet);
  std::set<TableName> anywhere;
  for (pg::Connection& shard : shards) {
    const std::vector<TableName> tables = list_tables(shard);
    anywhere.insert(tables.begin(), tables.end());
  }
  const TableName name = find_table(table, {anywhere.begin(), anywhere.end()}, "on any shard");
  if (const ShardedTable* const listed = sharded(fleet, name)) refuse_listed(*listed);
  std::vector<TableName>& list = reference ? fleet.reference : fleet.ignored;
  if (std::count(list.begin(), list.end(), name) > 0)
    return {false, catalog::load_map(catalog).version};
  unlist(fleet, name);
  list.push_back(name);
  return {true,
          publish_tables(catalog, fleet,
                         fmt::format("{} table \"{}\"", reference ? "added reference" : "ignored",
                                     name.display()),
                         false)};
}

FleetChange remove_table(pg::Connection& catalog, const std::string& table) {
  lock_administration(catalog);
  Fleet fleet = catalog::load_fleet(catalog);
  std::vector<pg::Connection> shards = open_all(fleet);
  const std::vector<TableName> present = list_tables(shards.front());
  std::set<TableName> known(present.begin(), present.end());
  for (const ShardedTable& listed : fleet.tables) known.insert(listed.name);
  known.insert(fleet.reference.begin(), fleet.reference.end());
  known.insert(fleet.ignored.begin(), fleet.ignored.end());
  const TableName name = find_table(table, {known.begin(), known.end()}, "in the fleet");
  const bool was_sharded = sharded(fleet, name) != nullptr;
  if (was_sharded && fleet.tables.size() == 1) {
    throw Error(ErrorKind::refused, "cannot remove the fleet's only sharded table", "",
                R"(Add another first, or run "ballast uninstall".)");
  }
  // Cleanup would pass the table by, and leave its old rows for ever.
  if (was_sharded && std::count(present.begin(), present.end(), name) > 0) {
    require_no_open_move(catalog, "remove the table");
  }
  FleetChange change{unlist(fleet, name)};
  change.version =
      change.changed
          ? publish_tables(catalog, fleet, fmt::format("removed table \"{}\"", name.display()),
                           was_sharded)
          : catalog::load_map(catalog).version;
  os::fault_point("table-remove.unlisted");
  for (pg::Connection& shard : shards) shard::remove_fence(shard, name);
  return change;
}

}  // namespace ballast::control
