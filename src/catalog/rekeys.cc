#include "catalog/rekeys.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "core/fleet_json.h"

namespace ballast::catalog {
namespace {

using Json = nlohmann::json;

std::string map_text(const Map& map) {
  Json spans = Json::array();
  for (const Span& span : map.spans)
    spans.push_back({span.range.first, span.range.last, span.shard});
  return Json{{"spans", spans}, {"pins", map.pins}, {"stamps", map.stamps}}.dump();
}

Map read_map(const Json& json) {
  Map map;
  for (const Json& span : json.at("spans")) map.spans.push_back({{span[0], span[1]}, span[2]});
  json.at("pins").get_to(map.pins);
  json.at("stamps").get_to(map.stamps);
  return map;
}

}  // namespace

void save_rekey(pg::Connection& catalog, const Rekey& rekey) {
  SettingValues current = rekey.before.settings.values;
  SettingValues former;
  for (const auto& [name, value] : rekey.settings) former[name] = current[name];
  catalog.query("INSERT INTO ballast.rekey VALUES ($1, $2, $3, $4, $5, $6)",
                {rekey.id, Json(rekey.before).dump(), Json(rekey.after).dump(), map_text(rekey.map),
                 Json(rekey.settings).dump(), Json(former).dump()});
}

Rekey load_rekey(pg::Connection& catalog, const std::string& id) {
  const pg::Result stored = catalog.query(
      "SELECT before, after, map, settings, former_settings FROM ballast.rekey WHERE id = $1",
      {id});
  const auto field = [&stored](int column) { return Json::parse(stored[0].view(column)); };
  Rekey rekey{id,
              field(0).get<Fleet>(),
              field(1).get<Fleet>(),
              read_map(field(2)),
              field(3).get<SettingValues>(),
              field(4).get<SettingValues>()};
  const Fleet current = load_fleet(catalog);
  for (Fleet* const fleet : {&rekey.before, &rekey.after}) {
    // The one in force may have had a shard replaced.
    if (fleet->id == current.id) *fleet = current;
    fleet->settings = current.settings;
  }
  return rekey;
}

void publish_rekey(pg::Connection& catalog, const Rekey& rekey, const std::string& why) {
  // The old fleet as it is now, for a rollback.
  catalog.query("UPDATE ballast.rekey SET before = $2 WHERE id = $1",
                {rekey.id, Json(rekey.before).dump()});
  replace_fleet(catalog, rekey.before, rekey.after);
  for (const auto& [name, value] : rekey.settings)
    save_setting(catalog, name, value.empty() ? std::nullopt : std::optional(value));
  publish_map(catalog, load_map(catalog), rekey.map, why);
  catalog.execute(
      "DELETE FROM ballast.range_stats; DELETE FROM ballast.key_stats; DELETE FROM "
      "ballast.range_history;"
      "DELETE FROM ballast.shard_stats; DELETE FROM ballast.measurement; DELETE FROM ballast.heat");
}

bool readdress(pg::Connection& catalog, const std::string& fleet, const std::string& shard,
               const std::string& url) {
  bool found = false;
  for (const char* const column : {"before", "after"}) {
    for (const pg::Row row :
         catalog.execute(fmt::format("SELECT id, {} FROM ballast.rekey", column))) {
      auto stored = Json::parse(row.view(1)).get<Fleet>();
      const auto member = std::ranges::find(stored.shards, shard, &Shard::name);
      if (stored.id != fleet || member == stored.shards.end()) continue;
      member->url = url;
      catalog.query(fmt::format("UPDATE ballast.rekey SET {} = $2 WHERE id = $1", column),
                    {row.view(0), Json(stored).dump()});
      found = true;
    }
  }
  return found;
}

std::string rekey_details(const Slice& target_slice) {
  return Json{{"ranges", to_multirange(target_slice.ranges)},
              {"keys", target_slice.keys},
              {"except", target_slice.except}}
      .dump();
}

Slice target_slice_in(const std::string& details) {
  const Json json = Json::parse(details);
  return {parse_multirange(json.at("ranges").get<std::string>()), json.at("keys").get<KeySet>(),
          json.at("except").get<KeySet>()};
}

}  // namespace ballast::catalog
