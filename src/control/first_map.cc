#include "control/first_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "control/table_lookup.h"
#include "core/error.h"
#include "core/sql_text.h"
#include "plan/schemes.h"

namespace ballast::control {
namespace {

constexpr std::size_t most_directory_entries = 2'000'000;

std::vector<Span> spans_of(const Config& config, const Fleet& fleet, std::vector<Span> imported) {
  if (!imported.empty() && (!config.owns.empty() || !config.placement.empty())) {
    throw Error(ErrorKind::invalid, "both --map and the config file say which shard owns what", "",
                R"(Remove "owns" and "placement" from the file, or leave out --map.)");
  }
  if (!imported.empty()) return imported;
  std::vector<Span> owned;
  for (const auto& [shard, range] : config.owns) {
    try {
      owned.push_back({parse_range(fleet.key, range), shard});
    } catch (const Error& error) {
      throw Error(ErrorKind::invalid,
                  fmt::format("\"owns\" of shard \"{}\": {}", shard, error.what()), error.detail(),
                  error.hint());
    }
  }
  if (!owned.empty()) return owned;
  if (config.placement.empty() && !config.directory && fleet.shards.size() > 1) {
    throw Error(ErrorKind::invalid, "the config file does not say which shard owns what", "",
                R"(Give each shard owns = ["0..512"], put placement = "modulo" at the top of the )"
                "file, or pass --map FILE.csv.");
  }
  return plan::first_spans(config.placement.empty() ? "even" : config.placement, fleet.shards,
                           fleet.key);
}

void read_directory(const Directory& directory, const std::string& catalog_url, const Fleet& fleet,
                    Map& map) {
  pg::Connection connection({directory.url.empty() ? catalog_url : directory.url, "the directory"});
  const TableName table =
      find_table(directory.table, list_tables(connection), "in the directory's database");
  const pg::Result entries = connection.execute(
      fmt::format("SELECT {0}::text, {1}::text FROM {2} WHERE {0} IS NOT NULL LIMIT {3}",
                  sql::identifier(find_column(connection, table, directory.key_column)),
                  sql::identifier(find_column(connection, table, directory.shard_column)),
                  table.sql(), most_directory_entries + 1));
  if (static_cast<std::size_t>(entries.size()) > most_directory_entries) {
    throw Error(
        ErrorKind::invalid,
        fmt::format("the directory has more than {} tenants", format_count(most_directory_entries)),
        "", "Place most tenants by ranges, and list only the exceptions.");
  }
  for (const pg::Row entry : entries) {
    if (!map.stamps.contains(entry.view(1))) {
      throw Error(ErrorKind::invalid,
                  fmt::format(R"(the directory puts key {} on shard "{}", which is not listed)",
                              entry.view(0), entry.view(1)),
                  "", "Name the shards in the config file as the directory does.");
    }
    const auto [pin, added] =
        map.pins.emplace(canonical_key(fleet.key, entry.view(0)), entry.view(1));
    if (!added && pin->second != entry.view(1)) {
      throw Error(ErrorKind::invalid,
                  fmt::format(R"(the directory puts key {} on both shard "{}" and shard "{}")",
                              pin->first, pin->second, entry.view(1)),
                  "", "Keep one row for each tenant.");
    }
  }
}

}  // namespace

Map first_map(const Config& config, const Fleet& fleet, std::vector<Span> imported) {
  Map map{1, spans_of(config, fleet, std::move(imported))};
  const Range all = domain(fleet.key);
  for (Span& span : map.spans) {
    // An open end stops where the key function's positions do.
    if (span.range.first == min_position && span.range.last >= all.first)
      span.range.first = all.first;
    if (span.range.last == max_position && span.range.first <= all.last) span.range.last = all.last;
  }
  std::sort(map.spans.begin(), map.spans.end());
  validate(map.spans, all);
  for (const Shard& shard : fleet.shards) map.stamps[shard.name] = 0;
  if (config.directory) read_directory(*config.directory, config.catalog, fleet, map);
  return map;
}

Locator pin_locator(pg::Connection& connection, const KeyFunction& function, const Map& map) {
  if (function.sql.empty()) {
    return [function](std::string_view key) { return position_of(function, key).value_or(0); };
  }
  std::vector<std::string_view> keys;
  keys.reserve(map.pins.size());
  for (const auto& pin : map.pins) keys.emplace_back(pin.first);
  auto positions = std::make_shared<std::map<std::string, Position, std::less<>>>();
  for (const pg::Row row : connection.query(
           fmt::format(
               "SELECT spelled, {} FROM unnest($1::text[]) spelled, CAST(spelled AS {}) key",
               position_sql(function, "key"), sql_type(function.type)),
           {sql::array(keys)})) {
    positions->emplace(row.view(0), row.integer(1));
  }
  return [positions](std::string_view key) { return positions->at(std::string(key)); };
}

}  // namespace ballast::control
