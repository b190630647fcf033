#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "cli/catalog_access.h"
#include "cli/output.h"
#include "control/first_map.h"
#include "core/map_diff.h"
#include "core/map_json.h"
#include "core/text.h"

namespace ballast::cli {
namespace {

std::string describe(const Salt& salt) {
  return fmt::format("salted by \"{}\", with its ways on {}", salt.column, join(salt.owners, ", "));
}

int locate(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  const KeyFunction function = catalog::load_fleet(catalog).key;
  const std::string key = canonical_key(function, arguments.text("KEY"));
  const Position position = catalog::locator(catalog, function)(key);
  const pg::Result found = catalog.query(
      "SELECT ballast.locate($1, $3), f.version, x.column_name, x.owners FROM ballast.fleet f"
      " LEFT JOIN ballast.map_salt x ON x.version = f.version AND x.key = $2",
      {key, key, arguments.value("--salt")});
  const pg::Row row = found[0];
  Json json = {{"shard", row.text(0)}, {"position", position}, {"version", row.integer(1)}};
  std::string place = fmt::format("on shard \"{}\"", row.view(0));
  if (!row.is_null(2)) {
    json["salt"] = {{"column", row.text(2)}, {"shards", row.array(3)}};
    place = arguments.has("--salt")
                ? place + fmt::format(" where {} is {}", row.view(2), arguments.text("--salt"))
                : describe({row.text(2), row.array(3)});
  }
  print_result(arguments, json,
               fmt::format("Key {} is {} (position {}, map version {}).", key, place, position,
                           row.integer(1)));
  return 0;
}

int show(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  const Map map = catalog::load_map(catalog, arguments.integer("VERSION"));
  if (arguments.has("--json")) {
    print_result(arguments, map_json(map), "");
    return 0;
  }
  std::map<std::string_view, std::vector<std::string>> ranges;
  std::map<std::string_view, std::vector<std::string>> pins;
  for (const Span& span : map.spans) ranges[span.shard].push_back(to_string(span.range));
  for (const auto& [key, shard] : map.pins) pins[shard].push_back(key);
  const std::size_t shown = arguments.has("--all") ? map.spans.size() + map.pins.size() : 6;
  std::vector<std::vector<std::string>> rows = {
      {"shard", "ranges", map.pins.empty() ? "" : "pinned keys"}};
  for (const auto& [shard, stamp] : map.stamps) {
    rows.push_back({shard, ranges[shard].empty() ? "none" : join_some(ranges[shard], shown),
                    join_some(pins[shard], shown)});
  }
  std::string text = fmt::format("Map version {}\n{}", map.version, format_table(rows));
  for (const auto& [key, salt] : map.salts)
    text += fmt::format("Key {} is {}.\n", key, describe(salt));
  print_result(arguments, {}, text);
  return 0;
}

int history(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  std::vector<std::vector<std::string>> rows = {{"version", "when", "who", "why"}};
  Json versions = Json::array();
  for (const catalog::MapVersion& entry : catalog::map_history(catalog)) {
    rows.push_back({std::to_string(entry.version), entry.created_at, entry.who, entry.why});
    versions.push_back({{"version", entry.version},
                        {"created_at", entry.created_at},
                        {"who", entry.who},
                        {"why", entry.why}});
  }
  print_result(arguments, {{"versions", versions}}, format_table(rows));
  return 0;
}

std::vector<std::string> shards_only_in(const Map& map, const Map& other) {
  std::vector<std::string> names;
  for (const auto& [shard, stamp] : map.stamps) {
    if (!other.stamps.contains(shard)) names.push_back(shard);
  }
  return names;
}

int diff(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  const Map after = catalog::load_map(catalog, arguments.integer("TO"));
  const Map before = catalog::load_map(
      catalog, arguments.integer("FROM").value_or(std::max<std::int64_t>(1, after.version - 1)));
  Map all_pins = before;
  all_pins.pins.insert(after.pins.begin(), after.pins.end());
  const Locator locate = control::pin_locator(catalog, catalog::load_fleet(catalog).key, all_pins);
  const std::vector<std::string> added = shards_only_in(after, before);
  const std::vector<std::string> removed = shards_only_in(before, after);
  std::string text;
  for (const std::string& shard : added) text += fmt::format("  shard \"{}\" joined\n", shard);
  Json moved = Json::array();
  for (const auto& [from, to, slice] : handovers(before, after, locate)) {
    text += fmt::format("  {} -> {}: {}\n", from, to, summarize(slice));
    moved.push_back(
        {{"from", from}, {"to", to}, {"ranges", to_strings(slice.ranges)}, {"keys", slice.keys}});
    if (slice.ways)
      moved.back()["ways"] = {{"key", slice.ways->key}, {"numbers", slice.ways->chosen}};
  }
  for (const std::string& shard : removed) text += fmt::format("  shard \"{}\" left\n", shard);
  print_result(arguments,
               {{"from", before.version},
                {"to", after.version},
                {"moved", moved},
                {"shards_added", added},
                {"shards_removed", removed}},
               fmt::format("From map version {} to {}:\n{}", before.version, after.version,
                           text.empty() ? "  every key has the same owner" : text));
  return 0;
}

const Registration show_command({"map show",
                                 "Show which shard owns which ranges and keys",
                                 "ballast map show 3",
                                 {{"VERSION", Option::Kind::optional,
                                   "An older version, in place of the one in force"},
                                  {"--all", Option::Kind::flag, "List every range and key"}},
                                 show});

const Registration history_command({"map history",
                                    "List the map's versions, with who made each and why",
                                    "ballast map history",
                                    {},
                                    history});

const Registration diff_command(
    {"map diff",
     "Show what changed owner between two versions",
     "ballast map diff 1 4",
     {{"FROM", Option::Kind::optional, "A version (default: the last but one)"},
      {"TO", Option::Kind::optional, "Another (default: the one in force)"}},
     diff});

const Registration locate_command({"locate",
                                   "Say which shard owns a key",
                                   "ballast locate 42",
                                   {{"KEY", Option::Kind::required, "A value of the shard column"},
                                    {"--salt", Option::Kind::optional,
                                     "For a salted key, the row's value in the second column"}},
                                   locate});

}  // namespace
}  // namespace ballast::cli
