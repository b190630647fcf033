#include "shard/strays.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/composite_key.h"
#include "shard/batches.h"
#include "shard/table.h"

namespace ballast::shard {
namespace {

constexpr double most_pages_read = 131072;

}  // namespace

std::vector<Strays> count_strays(pg::Connection& connection, const Fleet& fleet,
                                 const std::string& name, const std::vector<Slice>& held) {
  std::vector<Strays> all;
  std::string stray = "key IS NOT NULL";
  for (const Slice& slice : held) stray += " AND NOT " + slice_sql(fleet.key, slice, "key");
  for (const Table& table : describe_tables(connection, fleet.tables)) {
    const auto holds_it = [&table](const Slice& slice) {
      return table.position && slice.ranges.contains(*table.position);
    };
    if (table.oid == 0 || std::ranges::any_of(held, holds_it)) continue;
    double pages = 0;
    for (const Leaf& leaf : table.leaves) pages += static_cast<double>(leaf.pages);
    if (table.position && pages == 0) continue;
    const bool sampled = pages > most_pages_read;
    const double scale = sampled ? pages / most_pages_read : 1;
    // The cast lets the server hash a long list of pins instead of searching it.
    const pg::Result result = connection.execute(fmt::format(
        "SELECT count(example), count(*), min(example) FROM (SELECT CASE WHEN {} THEN key::text END"
        " AS example FROM (SELECT {}::{} AS key FROM {} {}) keys OFFSET 0) judged",
        stray, table.key_sql(), sql_type(fleet.key.type), table.name.sql(),
        sampled ? fmt::format("TABLESAMPLE SYSTEM ({})", 100 / scale) : ""));
    all.push_back({name, table.name, std::llround(result[0].real(0) * scale),
                   std::llround(result[0].real(1) * scale), sampled, result[0].text(2)});
  }
  return all;
}

Misfiled sample_misfiled(pg::Connection& connection, const Fleet& fleet) {
  constexpr std::size_t most_tables = 32;
  std::vector<std::string> samples;
  for (const Table& table : describe_tables(connection, fleet.tables)) {
    const bool filled =
        std::ranges::any_of(table.leaves, [](auto& leaf) { return leaf.pages > 0; });
    if (!table.position || table.key_columns.empty() || !filled) continue;
    samples.push_back(
        fmt::format("SELECT count(key), count(*) FILTER (WHERE ballast.position_of(key) <> {})"
                    " FROM (SELECT {} AS key FROM {} LIMIT 1000) sample",
                    *table.position, columns_key_sql(table.key_columns, ""), table.name.sql()));
    if (samples.size() == most_tables) break;
  }
  Misfiled found;
  for (const pg::Result& sample : execute_in_batches(connection, samples)) {
    found.rows_read += sample[0].integer(0);
    found.rows += sample[0].integer(1);
  }
  return found;
}

std::string describe(const Strays& strays) {
  return fmt::format(
      R"(table "{}" on shard "{}" has {}{} row{} on the wrong shard, such as key {})",
      strays.table.display(), strays.shard, strays.estimated ? "about " : "",
      format_count(strays.rows), strays.rows == 1 ? "" : "s", strays.example_key);
}

}  // namespace ballast::shard
