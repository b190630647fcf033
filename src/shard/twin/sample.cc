#include "shard/twin/sample.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/sql_text.h"

namespace ballast::shard {
namespace {

constexpr double sampled_pages = 4000;
constexpr int most_sampled_values = 100'000;
// A row's header and its line pointer.
constexpr int row_overhead = 28;

// The first branch lends the values their column's collation.
std::string as_column_sql(const Table& table, const std::string& column) {
  return fmt::format(
      "(SELECT {} FROM {} WHERE false UNION ALL SELECT unnest($1::text[])::{}) sample(value)",
      sql::identifier(column), table.name.sql(), table.column(column)->type);
}

}  // namespace

double sample_percent(std::int64_t pages) {
  return 100 * sampled_pages / std::max(static_cast<double>(pages), sampled_pages);
}

std::int64_t live_bytes(pg::Connection& connection, const Table& table) {
  std::int64_t pages = 0;
  for (const Leaf& leaf : table.leaves) pages += leaf.pages;
  // Column by column, since the size of a whole row would fetch its TOAST.
  std::string row_bytes = std::to_string(row_overhead) + "::bigint";
  for (const Column& column : table.columns) {
    if (column.generated.starts_with('v')) continue;
    row_bytes += fmt::format(" + coalesce(pg_column_size({}), 0)", sql::identifier(column.name));
  }
  const double percent = sample_percent(pages);
  const pg::Result sizes = connection.query(
      fmt::format("SELECT (SELECT sum({}) FROM {} TABLESAMPLE SYSTEM ($1) REPEATABLE (0)),"
                  " (SELECT sum(pg_table_size(leaf)) FROM unnest($2::oid[]) leaf)",
                  row_bytes, table.name.sql()),
      {percent, leaves_array({&table, 1})});
  const double live_share = sizes[0].real(0) * 100 / percent / std::max(sizes[0].real(1), 1.0);
  return std::llround(static_cast<double>(table.bytes()) * std::min(live_share, 1.0));
}

std::vector<std::string> sample_values(pg::Connection& connection, const Table& table,
                                       const std::string& column, double percent) {
  return connection
      .query(fmt::format("SELECT {0} FROM {1} TABLESAMPLE SYSTEM ($1) WHERE {0} IS NOT NULL"
                         " ORDER BY random() LIMIT {2}",
                         sql::identifier(column), table.name.sql(), most_sampled_values),
             {percent})
      .column(0);
}

std::vector<std::string> quantiles(pg::Connection& connection, const Table& table,
                                   const std::string& column,
                                   const std::vector<std::string>& sample, std::int64_t parts) {
  return connection
      .query(fmt::format(R"(
        SELECT DISTINCT cut FROM unnest((
          SELECT percentile_disc(ARRAY(SELECT n / $2::int::float8 FROM generate_series(1, $2::int - 1) n))
            WITHIN GROUP (ORDER BY value) FROM {})) cut ORDER BY 1)",
                         as_column_sql(table, column)),
             {sql::array(sample), parts})
      .column(0);
}

std::vector<std::string> commonest(pg::Connection& connection, const Table& table,
                                   const std::string& column,
                                   const std::vector<std::string>& sample, std::int64_t count) {
  return connection
      .query(fmt::format("SELECT * FROM (SELECT value FROM {} GROUP BY 1"
                         " ORDER BY count(*) DESC, 1 LIMIT $2) top ORDER BY 1",
                         as_column_sql(table, column)),
             {sql::array(sample), count})
      .column(0);
}

}  // namespace ballast::shard
