#include "control/table_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "control/first_map.h"
#include "control/fleet_of.h"
#include "control/members.h"
#include "control/table_lookup.h"
#include "core/composite_key.h"
#include "core/error.h"
#include "core/shell_word.h"
#include "core/text.h"
#include "core/whole_tables.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "shard/fence_triggers.h"
#include "shard/table.h"

namespace ballast::control {
namespace {

using Names = std::set<TableName>;

// One of them, if any is listed as sharded.
const ShardedTable* sharded(const Fleet& fleet, const Names& names) {
  const auto found = std::ranges::find_if(
      fleet.tables, [&names](const ShardedTable& table) { return names.contains(table.name); });
  return found == fleet.tables.end() ? nullptr : &*found;
}

// Says whether any list had one of them.
bool unlist(Fleet& fleet, const Names& names) {
  const auto named = [&names](const TableName& name) { return names.contains(name); };
  return std::erase_if(fleet.tables, [&](const ShardedTable& table) { return named(table.name); }) +
             std::erase_if(fleet.reference, named) + std::erase_if(fleet.ignored, named) >
         0;
}

// The tables of a pattern, or else the one among `known` that the text means.
Names names_for(const Fleet& fleet, const std::string& text, const std::vector<TableName>& known,
                const std::string& place) {
  if (!is_pattern(text)) return {find_table(text, known, place)};
  const std::vector<TableName> names = expand_pattern(text, fleet.key);
  return {names.begin(), names.end()};
}

std::string label_of(const std::string& text, const Names& names) {
  return is_pattern(text) ? text : names.begin()->display();
}

[[noreturn]] void refuse_listed(const ShardedTable& table) {
  throw Error(ErrorKind::refused,
              fmt::format(R"(table "{}" is sharded by "{}")", table.name.display(),
                          table.position ? table.pattern : display_columns(table.key_columns)),
              "",
              fmt::format("Run \"ballast table remove {}\" first.",
                          shell_word(table.position ? table.pattern : table.name.display())));
}

std::vector<std::string> usual_columns(const Fleet& fleet, pg::Connection& connection,
                                       const TableName& name) {
  const shard::Table table = shard::describe_tables(connection, {{name}}).front();
  const auto present = [&table](const std::string& column) { return table.column(column); };
  std::set<std::vector<std::string>> candidates;
  for (const ShardedTable& other : fleet.tables) {
    if (!other.key_columns.empty() && std::ranges::all_of(other.key_columns, present)) {
      candidates.insert(other.key_columns);
    }
  }
  if (candidates.size() == 1) return *candidates.begin();
  throw Error(ErrorKind::invalid,
              fmt::format("cannot tell the shard column of table \"{}\"", name.display()), "",
              fmt::format("Name it: ballast table add {} COLUMN", shell_word(name.display())));
}

void require_no_pins(const Map& map) {
  if (map.pins.empty()) return;
  throw Error(ErrorKind::refused, "cannot add whole tables to a fleet with pinned keys",
              fmt::format("Key {} does not follow its bucket.", map.pins.begin()->first),
              "Shard one table by its key instead.");
}

// A new map version, so that routers read the lists again.
std::int64_t publish_tables(pg::Connection& catalog, const Fleet& fleet, const std::string& why,
                            bool touches_moves) {
  pg::Transaction transaction = catalog::begin_locking_fleet(catalog);
  require_no_open_rekey(catalog, "change the tables");
  if (touches_moves) require_no_unfinished_move(catalog, "change the sharded tables");
  catalog::save_tables(catalog, fleet);
  const std::int64_t version = publish_membership(catalog, why).version;
  transaction.commit();
  return version;
}

bool lost_its_column(const ShardedTable& listed, pg::Connection& shard) {
  const shard::Table table = shard::describe_tables(shard, {listed}).front();
  return table.oid != 0 &&
         std::ranges::any_of(listed.key_columns, [&table](const std::string& name) {
           return table.column(name) == nullptr;
         });
}

}  // namespace

FleetChange add_sharded_table(pg::Connection& catalog, const std::string& table,
                              const std::string& column, const Confirm& confirm) {
  lock_administration(catalog);
  Fleet fleet = catalog::load_fleet(catalog);
  const Map map = catalog::load_map(catalog);
  std::vector<pg::Connection> shards = open_all(fleet);
  pg::Connection& first = shards.front();
  const Names names = names_for(fleet, table, list_tables(first), "on " + first.label());
  const ShardedTable* const listed = sharded(fleet, names);
  if (listed != nullptr && column.empty()) return {false, map.version};
  std::vector<std::string> columns;
  if (!column.empty()) {
    columns = fleet.key.parts.empty() ? std::vector{column} : split(column, ',');
  } else if (!is_pattern(table)) {
    columns = usual_columns(fleet, first, *names.begin());
  }
  const std::vector<ShardedTable> added = tables_named(fleet, table, columns, shards);
  if (listed != nullptr && std::ranges::contains(added, *listed)) return {false, map.version};
  const bool renamed = listed != nullptr && lost_its_column(*listed, first);
  if (listed != nullptr && !renamed) refuse_listed(*listed);
  require_no_unfinished_move(catalog, "change the sharded tables");
  if (is_pattern(table)) require_no_pins(map);

  Fleet only_this = fleet;
  only_this.tables = added;
  require_adoptable(only_this, map, shards, "add the table");
  FleetChange change{true};
  change.strays = survey(only_this, map, pin_locator(catalog, fleet.key, map), shards, confirm);
  // Cleanup would take them for old copies of rows that have moved.
  if (!change.strays.empty())
    require_no_open_move(catalog, "add a table that has rows on the wrong shard");
  unlist(fleet, names);
  fleet.tables.append_range(added);
  for (std::size_t index = 0; index < shards.size(); ++index) {
    shard::refuse_if_blocked("add the table",
                             broken_salts(fleet, map, fleet.shards[index].name, shards[index]));
  }
  try {
    for (pg::Connection& shard : shards) shard::replace_fence(shard, added);
    os::fault_point("table-add.fenced");
    change.version = publish_tables(
        catalog, fleet, fmt::format("added table \"{}\"", label_of(table, names)), true);
  } catch (const Error&) {
    // A lost catalog may have committed, and a listed table must keep its fence.
    if (!catalog.is_open() || renamed) throw;
    const os::Uninterruptible to_the_end;
    for (pg::Connection& shard : shards) {
      if (shard.is_open()) shard::remove_fences(shard, added);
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
  const Names names = names_for(fleet, table, {anywhere.begin(), anywhere.end()}, "on any shard");
  if (const ShardedTable* const listed = sharded(fleet, names)) refuse_listed(*listed);
  std::vector<TableName>& list = reference ? fleet.reference : fleet.ignored;
  if (std::ranges::includes(Names(list.begin(), list.end()), names))
    return {false, catalog::load_map(catalog).version};
  unlist(fleet, names);
  list.append_range(names);
  return {true,
          publish_tables(catalog, fleet,
                         fmt::format("{} table \"{}\"", reference ? "added reference" : "ignored",
                                     label_of(table, names)),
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
  const Names names = names_for(fleet, table, {known.begin(), known.end()}, "in the fleet");
  const ShardedTable* const listed = sharded(fleet, names);
  const bool was_sharded = listed != nullptr;
  if (was_sharded && listed->position && !is_pattern(table)) refuse_listed(*listed);
  FleetChange change{unlist(fleet, names)};
  if (fleet.tables.empty()) {
    throw Error(ErrorKind::refused, "cannot remove the fleet's only sharded table", "",
                R"(Add another first, or run "ballast uninstall".)");
  }
  // Cleanup would pass the table by, and leave its old rows for ever.
  if (was_sharded && (is_pattern(table) || std::ranges::contains(present, *names.begin()))) {
    require_no_open_move(catalog, "remove the table");
  }
  change.version =
      change.changed
          ? publish_tables(catalog, fleet,
                           fmt::format("removed table \"{}\"", label_of(table, names)), was_sharded)
          : catalog::load_map(catalog).version;
  os::fault_point("table-remove.unlisted");
  std::vector<ShardedTable> removed;
  for (const TableName& name : names) removed.push_back({name});
  for (pg::Connection& shard : shards) shard::remove_fences(shard, removed);
  return change;
}

}  // namespace ballast::control
