#include "catalog/maps.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "core/error.h"
#include "core/sql_text.h"

namespace ballast::catalog {
namespace {

template <typename Item, typename Sorted>
std::vector<Item> only_in(const Sorted& left, const Sorted& right) {
  std::vector<Item> items;
  std::set_difference(left.begin(), left.end(), right.begin(), right.end(),
                      std::back_inserter(items));
  return items;
}

template <typename Items, typename Field>
std::string array_of(const Items& items, Field field) {
  std::string text = "{";
  for (const auto& item : items) sql::append_array_element(text, fmt::format("{}", field(item)));
  return text + "}";
}

const auto first_of = [](const auto& pair) { return pair.first; };
const auto second_of = [](const auto& pair) { return pair.second; };

void store_spans(pg::Connection& catalog, const Map& current, const Map& next) {
  const auto start = [](const Span& span) { return span.range.first; };
  const std::int64_t version = current.version + 1;
  catalog.query("UPDATE ballast.map_span SET until = $1 WHERE until IS NULL AND first = ANY ($2)",
                {version, array_of(only_in<Span>(current.spans, next.spans), start)});
  const auto added = only_in<Span>(next.spans, current.spans);
  catalog.query(
      "INSERT INTO ballast.map_span SELECT *, $1 FROM unnest($2::int8[], $3::int8[], $4::text[])",
      {version, array_of(added, start),
       array_of(added, [](const Span& span) { return span.range.last; }),
       array_of(added, [](const Span& span) { return span.shard; })});
}

void store_pins(pg::Connection& catalog, const Map& current, const Map& next) {
  if (current.pins == next.pins) return;
  using Pin = std::pair<std::string, std::string>;
  const std::int64_t version = current.version + 1;
  catalog.query("UPDATE ballast.map_pin SET until = $1 WHERE until IS NULL AND key = ANY ($2)",
                {version, array_of(only_in<Pin>(current.pins, next.pins), first_of)});
  const auto added = only_in<Pin>(next.pins, current.pins);
  catalog.query("INSERT INTO ballast.map_pin SELECT *, $1 FROM unnest($2::text[], $3::text[])",
                {version, array_of(added, first_of), array_of(added, second_of)});
}

Map select_map(pg::Connection& catalog, std::optional<std::int64_t> version,
               const std::string& pins) {
  const pg::Result head = catalog.query(
      "SELECT m.version, shards, stamps, f.version FROM ballast.fleet f"
      " LEFT JOIN ballast.map_version m ON m.version = coalesce($1, f.version)",
      {version});
  if (head[0].is_null(0)) {
    throw Error(ErrorKind::invalid, fmt::format("there is no map version {}", version.value_or(0)),
                "", fmt::format("Name a version from 1 to {}.", head[0].integer(3)));
  }
  Map map{head[0].integer(0)};
  const std::vector<std::string> stamps = head[0].array(2);
  auto stamp = stamps.begin();
  for (const std::string& shard : head[0].array(1)) map.stamps[shard] = std::stoll(*stamp++);

  const std::vector<pg::Result> parts = catalog.execute_all(
      fmt::format("SELECT first, last, shard FROM ballast.map_span WHERE {0} ORDER BY first;"
                  "SELECT key, shard FROM ballast.map_pin WHERE {0} AND {2} ORDER BY key;"
                  "SELECT key, column_name, owners FROM ballast.map_salt WHERE version = {1}",
                  fmt::format("since <= {0} AND (until IS NULL OR until > {0})", map.version),
                  map.version, pins));
  for (const pg::Row row : parts[2]) map.salts[row.text(0)] = {row.text(1), row.array(2)};
  for (const pg::Row row : parts[0]) {
    map.spans.push_back({{row.integer(0), row.integer(1)}, row.text(2)});
  }
  for (const pg::Row row : parts[1])
    map.pins.emplace_hint(map.pins.end(), row.view(0), row.view(1));
  return map;
}

}  // namespace

Map load_map(pg::Connection& catalog, std::optional<std::int64_t> version) {
  return select_map(catalog, version, "true");
}

Map load_map_for(pg::Connection& catalog, const KeySet& keys) {
  return select_map(catalog, std::nullopt, "key = ANY (" + sql::literal(sql::array(keys)) + ")");
}

Map load_map_around(pg::Connection& catalog, const Slice& slice) {
  return slice.ranges.empty() ? load_map_for(catalog, slice.keys) : load_map(catalog);
}

std::vector<MapVersion> map_history(pg::Connection& catalog) {
  std::vector<MapVersion> history;
  for (const pg::Row row : catalog.execute(
           R"(SELECT version, to_char(created_at, 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), who, why
                          FROM ballast.map_version ORDER BY version)")) {
    history.push_back({row.integer(0), row.text(1), row.text(2), row.text(3)});
  }
  return history;
}

void publish_map(pg::Connection& catalog, const Map& current, const Map& next,
                 const std::string& why) {
  if (const std::int64_t found = lock_fleet(catalog); found != current.version) {
    throw Error(ErrorKind::timed_out, "the map changed meanwhile",
                fmt::format("Version {} is in force, not {}.", found, current.version),
                "Run the command again.");
  }
  store_spans(catalog, current, next);
  store_pins(catalog, current, next);
  catalog.query(R"(
    WITH recorded AS (INSERT INTO ballast.map_version VALUES ($1, DEFAULT, $2, $3, $4, $5))
    UPDATE ballast.fleet SET version = $1 RETURNING pg_notify('ballast_map', version::text))",
                {current.version + 1, current_operator(), why, array_of(next.stamps, first_of),
                 array_of(next.stamps, second_of)});
  for (const auto& [key, salt] : next.salts) {
    catalog.query("INSERT INTO ballast.map_salt VALUES ($1, $2, $3, $4)",
                  {current.version + 1, key, salt.column, sql::array(salt.owners)});
  }
}

}  // namespace ballast::catalog
