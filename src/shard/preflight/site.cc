#include <fmt/core.h>

#include "core/sql_text.h"
#include "shard/preflight/checks.h"

namespace ballast::shard::checks {

Site::Site(const Fleet& fleet, pg::Connection& connection)
    : fleet(fleet),
      connection(connection),
      label(connection.label()),
      tables(describe_tables(connection, fleet.tables)) {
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
  std::vector<std::string> keys;
  for (const Table& table : tables) {
    oids.push_back(std::to_string(table.oid));
    keys.push_back(table.key_column);
  }
  with_parts = fmt::format(R"(WITH RECURSIVE part AS (
    SELECT n - 1 AS n, root, relid, key
    FROM unnest({}::oid[], {}::name[]) WITH ORDINALITY listed(root, key, n),
      LATERAL (SELECT root AS relid UNION SELECT relid FROM pg_partition_tree(root)) tree
    WHERE root <> 0) )",
                           sql::literal(sql::array(oids)), sql::literal(sql::array(keys)));
}

std::string Site::name_of(const Table& table) const {
  return fmt::format("table \"{}\" on {}", table.name.display(), label);
}

bool Site::has(std::size_t table) const {
  const Column* const key = tables[table].column(tables[table].key_column);
  return tables[table].oid != 0 && key != nullptr && key_type_of(key->base_type) == fleet.key.type;
}

std::string Site::rows_of(const Slice& slice, std::size_t table, const std::string& alias) const {
  return rows_sql(fleet.key, slice, tables[table], alias.empty() ? "" : alias + ".");
}

}  // namespace ballast::shard::checks
