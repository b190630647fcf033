#include "shard/survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/sql_text.h"
#include "core/text.h"
#include "pg/durability.h"

namespace ballast::shard {
namespace {

const char* const survey_sql =
#include "embedded/survey.sql.inc"
    ;

constexpr double page_bytes = 8192;
constexpr double fewest_table_pages = 256;
constexpr double fewest_leaf_pages = 8;
// Headers and line pointers, and an index entry's padding.
constexpr int row_overhead = 28;
constexpr int entry_overhead = 16;

double bytes_of(const Table& table) {
  double bytes = 0;
  for (const Leaf& leaf : table.leaves) bytes += static_cast<double>(leaf.bytes);
  return bytes;
}

// pg_column_size() gives a toasted value's stored size without fetching it.
std::string row_bytes_sql(const Table& table) {
  std::string sum =
      fmt::format("{}::bigint", row_overhead + (entry_overhead * table.indexes.size()));
  for (const Column& column : table.columns) {
    if (column.generated.starts_with('v')) continue;
    std::ptrdiff_t copies = 1;
    for (const Index& index : table.indexes)
      copies += std::ranges::count(index.columns, column.name);
    sum += fmt::format(" + coalesce(pg_column_size(r.{}), 0){}", sql::identifier(column.name),
                       copies > 1 ? fmt::format(" * {}", copies) : "");
  }
  return sum;
}

std::string way_here_sql(const Table& table, const KeyFunction& function,
                         const std::vector<Ways>& salted) {
  const std::string key = table.key_sql("r.");
  std::string cases;
  for (const Ways& ways : salted) {
    const std::string salt =
        table.column(ways.column) == nullptr ? "NULL" : "r." + sql::identifier(ways.column);
    cases +=
        fmt::format(" WHEN {} THEN {}", slice_sql(function, {.keys = {ways.key}}, key),
                    ways.chosen.empty() ? "false" : slice_sql(function, {.ways = ways}, key, salt));
  }
  return cases.empty() ? "NULL::boolean" : "CASE" + cases + " END";
}

std::string leaf_sql(const Leaf& leaf, const std::string& groups, const std::string& row_bytes,
                     std::int64_t pages) {
  const std::string grouped =
      fmt::format("SELECT {}, count(*)::float8 AS rows, sum({})::float8 AS bytes FROM ONLY {} r",
                  groups, row_bytes, leaf.name);
  if (pages == leaf.pages) {
    return fmt::format(
        "SELECT {} AS leaf, NULL::integer AS stratum, * FROM ({} GROUP BY 1, 2) whole", leaf.oid,
        grouped);
  }
  // The same pages each time, so that measuring again changes nothing by itself.
  return fmt::format(
      "SELECT {0} AS leaf, stratum, key, way_here, rows * {1} AS rows, bytes * {1} AS bytes"
      " FROM generate_series(0, {2}) stratum,"
      " floor((stratum + (hashint4(stratum) & 65535) / 65536::float8) * {1}) page,"
      " LATERAL ({3} WHERE r.ctid >= format('(%s,0)', page::bigint)::tid"
      " AND r.ctid < format('(%s,0)', page::bigint + 1)::tid GROUP BY 1, 2) sample",
      leaf.oid, static_cast<double>(leaf.pages) / static_cast<double>(pages), pages - 1, grouped);
}

std::string key_cast(const KeyFunction& function) {
  return sql_type(function.type) + (function.type == KeyType::text ? R"( COLLATE "C")" : "");
}

// A whole table weighs what its files do, so none of it is read. Empty if there is no such table.
std::string whole_tables_sql(const std::vector<Table>& tables, const KeyFunction& function) {
  std::vector<std::string> leaves;
  for (const Table& table : tables) {
    for (const Leaf& leaf : table.leaves) {
      if (!table.position || leaf.pages == 0) continue;
      leaves.push_back(
          fmt::format("({}, {}, {}, {})", leaf.oid, table.key_sql(), leaf.rows, leaf.bytes));
    }
  }
  if (leaves.empty()) return "";
  return fmt::format(
      "SELECT leaf, NULL::integer AS stratum, key::{} AS key, NULL::boolean AS way_here,"
      " coalesce(nullif(pg_stat_get_live_tuples(leaf), 0), greatest(rows, 0))::float8 AS rows,"
      " bytes::float8 FROM (VALUES {}) whole(leaf, key, rows, bytes)",
      key_cast(function), join(leaves, ","));
}

// Shares the sample among tables, and then among their leaves, by their size on disk.
std::vector<std::string> leaves_sql(const std::vector<Table>& tables, const KeyFunction& function,
                                    const SurveyRequest& request, bool& exact) {
  const auto sample_bytes = static_cast<double>(request.sample_bytes);
  double all_bytes = 0;
  for (const Table& table : tables) all_bytes += table.position ? 0 : bytes_of(table);
  std::vector<std::string> parts;
  if (std::string whole = whole_tables_sql(tables, function); !whole.empty()) {
    parts.push_back(std::move(whole));
  }
  for (const Table& table : tables) {
    if (table.position) continue;
    const std::string groups =
        fmt::format("{}::{} AS key, {} AS way_here", table.key_sql("r."), key_cast(function),
                    way_here_sql(table, function, request.salted));
    const std::string row_bytes = row_bytes_sql(table);
    const double table_bytes = bytes_of(table);
    for (const Leaf& leaf : table.leaves) {
      if (leaf.pages == 0) continue;
      const double table_pages =
          std::max(fewest_table_pages, sample_bytes / page_bytes * table_bytes / all_bytes);
      const auto share = std::llround(
          std::max(fewest_leaf_pages, table_pages * static_cast<double>(leaf.bytes) / table_bytes));
      const std::int64_t pages = leaf.pages <= 2 * share ? leaf.pages : share;
      exact = exact && pages == leaf.pages;
      parts.push_back(leaf_sql(leaf, groups, row_bytes, pages));
    }
  }
  return parts;
}

// As a balanced tree, since the server recurses through a UNION.
std::string union_of(std::vector<std::string> parts) {
  while (parts.size() > 1) {
    std::vector<std::string> pairs;
    for (std::size_t at = 0; at < parts.size(); at += 2) {
      pairs.push_back(at + 1 == parts.size()
                          ? parts[at]
                          : fmt::format("({}) UNION ALL ({})", parts[at], parts[at + 1]));
    }
    parts = std::move(pairs);
  }
  return parts.front();
}

}  // namespace

Vitals read_vitals(pg::Connection& connection, const std::vector<Table>& tables) {
  double table_bytes = 0;
  for (const Table& table : tables) table_bytes += bytes_of(table);
  const pg::Result result = connection.query(fmt::format(R"(
    SELECT pg_database_size(current_database()),
      (SELECT sum(pg_stat_get_tuples_inserted(leaf) + pg_stat_get_tuples_updated(leaf)
                  + pg_stat_get_tuples_deleted(leaf)) FROM unnest($1::oid[]) leaf),
      pg_size_bytes(current_setting('max_wal_size')), (SELECT count(*) FROM {} standbys),
      current_setting('wal_level') = 'logical'
        AND current_setting('max_slot_wal_keep_size') = '-1')",
                                                         pg::standbys_sql),
                                             {leaves_array(tables)});
  const pg::Row row = result[0];
  return {row.integer(0), std::llround(table_bytes), row.integer(1), row.integer(2), row.integer(3),
          row.boolean(4)};
}

Survey survey(pg::Connection& connection, const std::vector<Table>& tables,
              const KeyFunction& function, const SurveyRequest& request) {
  Survey found;
  std::vector<std::string> leaves = leaves_sql(tables, function, request, found.exact);
  if (leaves.empty()) return found;
  std::vector<std::string> cuts;
  cuts.reserve(request.cuts.size());
  for (const Position cut : request.cuts) cuts.push_back(std::to_string(cut));

  const pg::Transaction scope(connection,
                              "BEGIN READ ONLY; SET LOCAL jit = off; SET LOCAL work_mem = '32MB';"
                              "SET LOCAL max_parallel_workers_per_gather = 0");
  for (const pg::Row row :
       connection.query(replace_all(replace_all(survey_sql, "{key}", sql_type(function.type)),
                                    "{leaves}", union_of(std::move(leaves))),
                        {sql::array(cuts), sql::array(request.keys), request.cells})) {
    const Load load{row.real(4), row.real(3)};
    if (row.view(0) == "variance") {
      found.error_bytes = 1.96 * std::sqrt(std::max(0.0, load.bytes));
    } else if (row.view(0) == "away") {
      found.other_ways += load;
    } else if (row.view(0) != "cell") {
      found.keys.push_back({row.text(1), row.integer(2), "", row.view(0) == "pin", load});
    } else if (row.is_null(2)) {
      found.keyless += load;
    } else {
      found.cells.push_back({row.integer(2), load});
    }
  }
  return found;
}

}  // namespace ballast::shard
