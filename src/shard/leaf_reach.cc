#include "shard/leaf_reach.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/partitioning.h"
#include "core/sql_text.h"
#include "core/text.h"

namespace ballast::shard {
namespace {

const char* const leaf_bounds_sql =
#include "embedded/leaf_bounds.sql.inc"
    ;

constexpr std::string_view hash_bound = "FOR VALUES WITH (modulus ";
constexpr std::string_view list_bound = "FOR VALUES IN (";

Reach reach_of(bool only_slice, bool never_slice) {
  if (never_slice) return Reach::none;
  return only_slice ? Reach::all : Reach::some;
}

Reach hash_reach(const Table& table, const Bounds& bounds, const KeyFunction& function,
                 const Slice& slice) {
  if (!hashes_like_partitions(function)) return Reach::some;
  const std::int64_t hash_remainder = std::stoll(split(bounds.values, ' ').back());
  const std::int64_t modulus =
      std::gcd(std::stoll(bounds.values.substr(hash_bound.size())), function.buckets);
  const std::int64_t remainder = hash_remainder % modulus;
  const auto any_here = [&](const KeySet& keys) {
    return std::ranges::any_of(keys, [&](const std::string& key) {
      return position_of(function, key).value_or(remainder) % modulus == remainder;
    });
  };
  const RangeSet buckets(domain(function));
  // A row without a key is in no slice, and hashes to zero.
  const bool takes_null = hash_remainder == 0 && !table.column(table.sole_column())->not_null;
  return reach_of(
      !holds_remainder(buckets - slice.ranges, modulus, remainder) && !any_here(slice.except) &&
          !takes_null,
      !holds_remainder(buckets & slice.ranges, modulus, remainder) && !any_here(slice.keys));
}

Reach list_reach(pg::Connection& connection, const Table& table, const Bounds& bounds,
                 const std::string& in_slice) {
  const std::string values =
      bounds.values.substr(list_bound.size(), bounds.values.size() - list_bound.size() - 1);
  const pg::Result found =
      connection.execute(fmt::format("SELECT bool_and({0} IS TRUE), bool_and({0} IS NOT TRUE) FROM "
                                     "unnest(ARRAY[{1}]::{2}[]) t({3})",
                                     in_slice, values, table.column(table.sole_column())->type,
                                     sql::identifier(table.sole_column())));
  return reach_of(found[0].boolean(0), found[0].boolean(1));
}

// The planner knows ranges: it scans no leaf whose bounds contradict the condition.
std::map<std::int64_t, Reach> planner_reach(pg::Connection& connection, const Table& table,
                                            const std::string& in_slice) {
  std::string statements = "SET LOCAL constraint_exclusion = on;";
  for (const Leaf& leaf : table.leaves) {
    statements += fmt::format(
        "EXPLAIN SELECT FROM ONLY {0} t WHERE NOT {1} OR {2} IS NULL;"
        "EXPLAIN SELECT FROM ONLY {0} t WHERE {1};",
        leaf.name, in_slice, table.key_sql("t."));
  }
  const std::vector<pg::Result> plans = connection.execute_all(statements);
  const auto impossible = [&plans](std::size_t index) {
    return trim(plans.at(index).column(0).back()) == "One-Time Filter: false";
  };
  std::map<std::int64_t, Reach> reach;
  for (std::size_t index = 0; index < table.leaves.size(); ++index) {
    reach[table.leaves[index].oid] =
        reach_of(impossible((2 * index) + 1), impossible((2 * index) + 2));
  }
  return reach;
}

}  // namespace

std::map<std::int64_t, Place> leaf_places(pg::Connection& connection, const Table& table) {
  std::map<std::int64_t, Place> places;
  for (const Leaf& leaf : table.leaves) places[leaf.oid];
  if (!table.partitioned) return places;
  for (const pg::Row row :
       connection.query(leaf_bounds_sql, {table.name.sql(), table.sole_column()})) {
    if (const auto place = places.find(row.integer(0)); place != places.end())
      place->second.push_back({row.text(1), row.text(2), row.boolean(3)});
  }
  return places;
}

std::map<std::int64_t, Reach> leaf_reach(pg::Connection& connection, const Table& table,
                                         const KeyFunction& function, const Slice& slice) {
  std::map<std::int64_t, Reach> reach;
  if (table.position || !table.partitioned || slice.ways || table.sole_column().empty()) {
    const bool moves = table.position && slice.ranges.contains(*table.position);
    for (const Leaf& leaf : table.leaves)
      reach[leaf.oid] = reach_of(moves, table.position && !moves);
    return reach;
  }
  const std::string in_slice = rows_sql(function, slice, table, "t.");
  reach = planner_reach(connection, table, in_slice);
  for (const auto& [leaf, place] : leaf_places(connection, table)) {
    for (const Bounds& bounds : place) {
      if (reach[leaf] != Reach::some || !bounds.on_shard_column) continue;
      if (bounds.values.starts_with(hash_bound)) {
        reach[leaf] = hash_reach(table, bounds, function, slice);
      } else if (bounds.values.starts_with(list_bound)) {
        reach[leaf] = list_reach(connection, table, bounds, in_slice);
      }
    }
  }
  return reach;
}

}  // namespace ballast::shard
