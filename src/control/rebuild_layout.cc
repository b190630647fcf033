#include "control/rebuild_layout.h"

#include <fmt/core.h>

#include "catalog/map_parts.h"
#include "control/table_lookup.h"
#include "core/error.h"
#include "core/sql_text.h"
#include "shard/twin/sample.h"

namespace ballast::control {
namespace {

using Method = PartitionRule::Method;

constexpr std::int64_t usual_list_partitions = 32;

std::vector<std::string> sampled_values(const LayoutRequest& request, Method method,
                                        const std::string& column,
                                        const std::vector<TableOnShard>& copies) {
  std::int64_t pages = 0;
  for (const TableOnShard& copy : copies) {
    for (const shard::Leaf& leaf : copy.table.leaves) pages += leaf.pages;
  }
  std::vector<std::string> sample;
  for (const TableOnShard& copy : copies) {
    for (std::string& value :
         shard::sample_values(*copy.connection, copy.table, column, shard::sample_percent(pages))) {
      sample.push_back(std::move(value));
    }
  }
  const auto& [name, connection, table] = copies.front();
  if (sample.empty()) {
    throw Error(ErrorKind::refused,
                fmt::format(R"(column "{}" of table "{}" has no values to choose partitions from)",
                            column, table.name.display()),
                "", "Name them with --value.");
  }
  if (method == Method::range)
    return shard::quantiles(*connection, table, column, sample, request.partitions);
  // One of the partitions is the default one.
  return shard::commonest(
      *connection, table, column, sample,
      (request.partitions > 0 ? request.partitions : usual_list_partitions) - 1);
}

Partitioning follow_map(pg::Connection& catalog, const Fleet& fleet, const shard::Table& table,
                        std::int64_t partitions) {
  const shard::Column* const key = table.column(table.sole_column());
  if (key == nullptr) {
    throw Error(ErrorKind::refused,
                fmt::format("table \"{}\" has no single shard column by which to follow the map",
                            table.name.display()),
                "", R"-(Use --by "hash(COLUMN)" or "range(COLUMN)" instead.)-");
  }
  return by_map(table.name.name, key->name, !key->not_null, fleet.key,
                catalog::load_map_for(catalog, {}), partitions);
}

}  // namespace

std::string LayoutRequest::text() const {
  return fmt::format("{} {} {}", by, partitions, sql::array(values));
}

void validate(const LayoutRequest& request) {
  const auto require = [](bool holds, const char* problem, const char* hint) {
    if (!holds) throw Error(ErrorKind::invalid, problem, "", hint);
  };
  const Method method = parse_partition_rule(request.by).method;
  const bool counted = request.partitions != 0;
  const bool valued = !request.values.empty();
  require(!valued || method == Method::range || method == Method::list,
          "--value goes only with range and list", "Leave it out.");
  require(!valued || !counted, "--value and --partitions do not go together", "Give one of them.");
  require(counted || method != Method::hash, "hash needs a number of partitions",
          "Add --partitions N.");
  require(counted || valued || method != Method::range, "range needs to know where to cut",
          "Add --partitions N for equal parts, or --value V for each cut.");
}

bool is_sampled(const LayoutRequest& request) {
  const Method method = parse_partition_rule(request.by).method;
  return request.values.empty() && (method == Method::range || method == Method::list);
}

Partitioning resolve_layout(pg::Connection& catalog, const Fleet& fleet,
                            const LayoutRequest& request, const std::vector<TableOnShard>& copies) {
  const PartitionRule rule = parse_partition_rule(request.by);
  const shard::Table& table = copies.front().table;
  if (rule.method == Method::map) return follow_map(catalog, fleet, table, request.partitions);
  const std::string column = find_column(*copies.front().connection, table.name, rule.column);
  if (rule.method == Method::hash) return by_hash(table.name.name, column, request.partitions);
  const std::vector<std::string> values =
      is_sampled(request) ? sampled_values(request, rule.method, column, copies) : request.values;
  return rule.method == Method::range ? by_range(table.name.name, column, values)
                                      : by_list(table.name.name, column, values);
}

}  // namespace ballast::control
