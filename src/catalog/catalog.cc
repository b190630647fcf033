#include "catalog/catalog.h"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <array>

#include "catalog/maps.h"
#include "core/error.h"
#include "core/formats.h"
#include "core/schema_text.h"
#include "core/sql_text.h"
#include "core/text.h"

namespace ballast::catalog {
namespace {

const char* const schema_sql =
#include "embedded/catalog.sql.inc"
    ;

// A stalled holder must not hold up the fleet, so the server ends it.
constexpr const char* lock_fleet_sql =
    "SET LOCAL idle_in_transaction_session_timeout = '8s';"
    "SELECT version FROM ballast.fleet FOR UPDATE";

void create_locate(pg::Connection& catalog, const KeyFunction& function) {
  const char* const locate_sql =
#include "embedded/locate.sql.inc"
      ;
  catalog.execute(replace_all(replace_all(locate_sql, "{{key}}", sql_type(function.type)),
                              "{{position}}", position_sql(function, "key")));
}

void save_role(pg::Connection& catalog, const std::vector<ShardedTable>& tables, const char* role) {
  std::vector<std::string> rows;
  rows.reserve(tables.size());
  for (const ShardedTable& table : tables) {
    rows.push_back(fmt::format("({}, {}, '{}', {}, {}, {}, {})", sql::literal(table.name.schema),
                               sql::literal(table.name.name), role,
                               sql::literal(sql::array(table.key_columns)),
                               table.position ? std::to_string(*table.position) : "NULL",
                               sql::literal(table.stand_in), sql::literal(table.pattern)));
  }
  if (!rows.empty()) catalog.execute("INSERT INTO ballast.listed_table VALUES " + join(rows, ","));
}

std::vector<ShardedTable> without_keys(const std::vector<TableName>& names) {
  std::vector<ShardedTable> tables;
  tables.reserve(names.size());
  for (const TableName& name : names) tables.push_back({name});
  return tables;
}

std::string parts_array(const KeyFunction& function) {
  std::string array = "{";
  for (const KeyType part : function.parts) sql::append_array_element(array, sql_type(part));
  return array + "}";
}

}  // namespace

pg::Address address(const std::string& url) { return {url, "the catalog"}; }

bool installed(pg::Connection& catalog) {
  return !catalog.execute("SELECT to_regclass('ballast.fleet')")[0].is_null(0);
}

void require_installed(pg::Connection& catalog) {
  if (installed(catalog)) return;
  throw Error(ErrorKind::refused, "the catalog's database holds no fleet", "",
              R"(Run "ballast init", or check the catalog's address.)");
}

pg::Connection open(const std::string& url) {
  pg::Connection catalog(address(url));
  require_installed(catalog);
  require_current_format(Schema::catalog, "the catalog",
                         catalog.execute("SELECT format FROM ballast.fleet")[0].integer(0));
  return catalog;
}

void create(pg::Connection& catalog, const Fleet& fleet, const Map& first) {
  catalog.execute(schema_for(fleet.key, schema_sql));
  create_locate(catalog, fleet.key);
  catalog.query("INSERT INTO ballast.fleet VALUES (true, $1, $2, $3, $4, $5, $6, $7, $8)",
                {current_format(Schema::catalog), fleet.id, sql_type(fleet.key.type),
                 to_string(fleet.key.hash), fleet.key.buckets, fleet.key.shift, fleet.key.sql,
                 parts_array(fleet.key)});
  for (const Shard& shard : fleet.shards) save_shard(catalog, shard);
  save_tables(catalog, fleet);
  for (const auto& [name, value] : fleet.settings.values) save_setting(catalog, name, value);
  publish_map(catalog, Map{}, first, "adopted the fleet");
}

Fleet load_fleet(pg::Connection& catalog) {
  const std::vector<pg::Result> results = catalog.execute_all(R"(
    SELECT id, key_type, key_hash, buckets, shift, key_sql, key_parts FROM ballast.fleet;
    SELECT name, url, weight, capacity, standbys, cordoned, draining
      FROM ballast.member ORDER BY joined;
    SELECT schema_name, table_name, role, key_columns, bucket, stand_in, pattern
      FROM ballast.listed_table ORDER BY schema_name COLLATE "C", table_name COLLATE "C";
    SELECT name, value FROM ballast.setting)");
  const pg::Row head = results[0][0];
  Fleet fleet{head.text(0),
              {key_type_of(head.view(1)).value_or(KeyType::integer), parse_key_hash(head.view(2)),
               head.integer(3), static_cast<int>(head.integer(4)), head.text(5)}};
  for (const std::string& part : head.array(6)) {
    fleet.key.parts.push_back(key_type_of(part).value_or(KeyType::text));
  }
  for (const pg::Row row : results[1]) {
    fleet.shards.push_back({row.text(0), row.text(1), row.real(2), row.integer(3),
                            static_cast<int>(row.integer(4)), row.boolean(5), row.boolean(6)});
  }
  for (const pg::Row row : results[2]) {
    const TableName name{row.text(0), row.text(1)};
    if (row.view(2) == "sharded") {
      fleet.tables.push_back({name, row.array(3),
                              row.is_null(4) ? std::nullopt : std::optional(row.integer(4)),
                              row.text(5), row.text(6)});
    } else {
      (row.view(2) == "reference" ? fleet.reference : fleet.ignored).push_back(name);
    }
  }
  for (const pg::Row row : results[3]) fleet.settings.values[row.text(0)] = row.text(1);
  return fleet;
}

std::int64_t lock_fleet(pg::Connection& catalog) {
  return catalog.execute(lock_fleet_sql)[0].integer(0);
}

pg::Transaction begin_locking_fleet(pg::Connection& catalog) {
  return pg::Transaction(catalog, std::string("BEGIN;") + lock_fleet_sql);
}

void save_shard(pg::Connection& catalog, const Shard& shard) {
  catalog.query(R"(
    INSERT INTO ballast.member (name, url, weight, capacity, standbys, cordoned, draining)
    VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (name) DO UPDATE
    SET (url, weight, capacity, standbys, cordoned, draining) = ($2, $3, $4, $5, $6, $7))",
                {shard.name, shard.url, shard.weight, shard.capacity_bytes, shard.standbys,
                 shard.cordoned, shard.draining});
}

void remove_shard(pg::Connection& catalog, const std::string& name) {
  catalog.query("DELETE FROM ballast.member WHERE name = $1", {name});
}

void replace_fleet(pg::Connection& catalog, const Fleet& before, const Fleet& after) {
  const KeyFunction& key = after.key;
  catalog.query(
      "UPDATE ballast.fleet SET (id, key_type, key_hash, buckets, shift, key_sql, key_parts)"
      " = ($1, $2, $3, $4, $5, $6, $7)",
      {after.id, sql_type(key.type), to_string(key.hash), key.buckets, key.shift, key.sql,
       parts_array(key)});
  if (key.type != before.key.type)
    catalog.execute("DROP FUNCTION ballast.locate, ballast.map_position");
  create_locate(catalog, key);
  catalog.execute("DELETE FROM ballast.member");
  for (const Shard& shard : after.shards) save_shard(catalog, shard);
  save_tables(catalog, after);
}

void save_tables(pg::Connection& catalog, const Fleet& fleet) {
  catalog.execute("DELETE FROM ballast.listed_table");
  save_role(catalog, fleet.tables, "sharded");
  save_role(catalog, without_keys(fleet.reference), "reference");
  save_role(catalog, without_keys(fleet.ignored), "ignored");
}

void save_setting(pg::Connection& catalog, const std::string& name,
                  const std::optional<std::string>& value) {
  if (value) {
    catalog.query(
        "INSERT INTO ballast.setting VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2",
        {name, value});
  } else {
    catalog.query("DELETE FROM ballast.setting WHERE name = $1", {name});
  }
}

Locator locator(pg::Connection& catalog, const KeyFunction& function) {
  return [&catalog, function](std::string_view key) {
    if (const auto position = position_of(function, key)) return *position;
    const pg::Result result = catalog.query("SELECT ballast.map_position($1)", {key});
    if (result[0].is_null(0)) {
      throw Error(ErrorKind::invalid, fmt::format("key \"{}\" has no position", key),
                  "The fleet's key expression gives NULL for it.", "Check the key.");
    }
    return result[0].integer(0);
  };
}

std::string current_operator() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::array<char, 4096> buffer{};
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &found);
  return fmt::format("{}@{}", found == nullptr ? std::to_string(getuid()) : entry.pw_name,
                     host.data());
}

}  // namespace ballast::catalog
