#include <fmt/core.h>

#include <algorithm>

#include "core/sql_text.h"
#include "core/table_arrays.h"
#include "core/whole_tables.h"
#include "shard/preflight/checks.h"

namespace ballast::shard::checks {
namespace {

std::vector<ShardedTable> tables_of(const Fleet& fleet, const RangeSet& buckets) {
  std::vector<ShardedTable> tables = tables_in(fleet, {buckets});
  std::ranges::stable_partition(tables, [](const ShardedTable& table) { return !table.position; });
  return tables;
}

}  // namespace

KeyType part_type(const KeyFunction& function, std::size_t part) {
  return function.parts.empty() ? function.type : function.parts.at(part);
}

Site::Site(const Fleet& fleet, pg::Connection& connection, const RangeSet& buckets)
    : fleet(fleet),
      connection(connection),
      label(connection.label()),
      tables(describe_tables(connection, tables_of(fleet, buckets))) {
  const pg::Result names = connection.execute(
      "SELECT quote_ident(current_user), quote_ident(current_database()), getdatabaseencoding()");
  role = names[0].text(0);
  database = names[0].text(1);
  encoding = names[0].text(2);
  for (std::size_t index = 0; index < fleet.shards.size(); ++index) {
    if (fleet.shards[index].url != connection.address().url) continue;
    member = fleet.shards[index];
    place = index;
  }
  std::vector<std::string> oids;
  oids.reserve(tables.size());
  for (const Table& table : tables) oids.push_back(std::to_string(table.oid));
  with_parts = fmt::format(
      R"(WITH RECURSIVE part AS (
    SELECT n - 1 AS n, root, relid, keys::name[]
    FROM unnest({}::oid[], {}::text[]) WITH ORDINALITY listed(root, keys, n),
      LATERAL (SELECT root AS relid UNION SELECT relid FROM pg_partition_tree(root)) tree
    WHERE root <> 0) )",
      sql::literal(sql::array(oids)),
      sql::literal(key_column_lists_array({tables.begin(), tables.end()})));
}

std::string Site::name_of(const Table& table) const {
  return fmt::format("table \"{}\" on {}", table.name.display(), label);
}

bool Site::has(std::size_t table) const {
  const Table& described = tables[table];
  for (std::size_t part = 0; part < described.key_columns.size(); ++part) {
    const Column* const key = described.column(described.key_columns[part]);
    if (key == nullptr || key_type_of(key->base_type) != part_type(fleet.key, part)) return false;
  }
  return described.oid != 0;
}

std::string Site::rows_of(const Slice& slice, std::size_t table, const std::string& alias) const {
  return rows_sql(fleet.key, slice, tables[table], alias.empty() ? "" : alias + ".");
}

}  // namespace ballast::shard::checks
