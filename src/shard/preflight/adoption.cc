#include <fmt/core.h>

#include "core/shell_word.h"
#include "shard/preflight/checks.h"

namespace ballast::shard::checks {
namespace {

void shard_column(const Site& site, const Table& table, std::size_t part, Findings& findings) {
  const Column* const key = table.column(table.key_columns[part]);
  const KeyType wanted = part_type(site.fleet.key, part);
  const auto refuse = [&](const std::string& problem, const std::string& remedy) {
    findings.push_back({true,
                        fmt::format("shard column \"{}\" of {} {}", table.key_columns[part],
                                    site.name_of(table), problem),
                        remedy});
  };
  if (key == nullptr) {
    refuse("does not exist", "Give every shard the same columns.");
  } else if (key_type_of(key->base_type) != wanted) {
    refuse(fmt::format("has type {}, but the fleet's keys are {}", key->type, sql_type(wanted)),
           "Change the column's type, or name another shard column.");
  } else if (key->base_type == "bpchar") {
    refuse(fmt::format("has type {}, in which equal keys can differ by their padding", key->type),
           "Change its type to text or varchar.");
  } else if (key->generated.starts_with('v')) {
    refuse("is a virtual generated column, which triggers cannot read",
           "Make it a stored generated column, or a plain one.");
  }
}

}  // namespace

void adoptable(Site& site, Findings& findings) {
  for (const Table& table : site.tables) {
    for (std::size_t part = 0; table.oid != 0 && part < table.key_columns.size(); ++part) {
      shard_column(site, table, part, findings);
    }
    if (table.oid != 0 || table.position) continue;
    findings.push_back({true, site.name_of(table) + " does not exist",
                        fmt::format("Create it there, or run \"ballast table remove {}\".",
                                    shell_word(table.name.display()))});
  }
  const std::vector<pg::Result> results = site.connection.execute_all(
      "SELECT has_database_privilege(current_database(), 'CREATE');" + site.with_parts + R"(
      SELECT c.oid::regclass FROM part JOIN pg_class c ON c.oid = relid
      WHERE NOT pg_has_role(c.relowner, 'USAGE') ORDER BY n, c.relname;)" +
      site.with_parts + R"(
      SELECT DISTINCT n, l.collname, a.attname FROM part
      JOIN pg_attribute a ON a.attrelid = relid AND a.attname = ANY (keys)
      JOIN pg_collation l ON l.oid = a.attcollation WHERE NOT l.collisdeterministic)");
  if (!results[0][0].boolean(0)) {
    findings.push_back(
        {true, fmt::format("role {} lacks CREATE on the database of {}", site.role, site.label),
         fmt::format("GRANT CREATE ON DATABASE {} TO {};", site.database, site.role)});
  }
  for (const pg::Row row : results[1]) {
    findings.push_back(
        {true,
         fmt::format("role {} does not own table {} on {}", site.role, row.view(0), site.label),
         fmt::format("Grant the owning role to {1}, or run: ALTER TABLE {0} OWNER TO {1};",
                     row.view(0), site.role)});
  }
  for (const pg::Row row : results[2]) {
    const Table& table = site.tables.at(row.integer(0));
    findings.push_back(
        {true,
         fmt::format(R"(shard column "{}" of {} has the nondeterministic collation "{}", so equal )"
                     "keys could have different positions",
                     row.view(2), site.name_of(table), row.view(1)),
         "Give the column a deterministic collation, and store keys in one spelling."});
  }
  if (site.fleet.key.type == KeyType::text && site.encoding != "UTF8" &&
      site.encoding != "SQL_ASCII") {
    findings.push_back(
        {true,
         fmt::format("{} has encoding {}, in which text keys hash unlike routers' UTF-8",
                     site.label, site.encoding),
         "Convert the database to UTF8."});
  }
}

}  // namespace ballast::shard::checks
