#include "core/fleet_json.h"

#include <nlohmann/json.hpp>

namespace ballast {

// NOLINTBEGIN(misc-use-internal-linkage): the library finds these by their arguments' namespace.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KeyFunction, type, hash, buckets, shift, sql, parts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableName, schema, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shard, name, url, weight, capacity_bytes, standbys, cordoned,
                                   draining)

void to_json(nlohmann::json& json, const ShardedTable& table) {
  json = {{"name", table.name}, {"key_columns", table.key_columns}};
  if (!table.position) return;
  json.update(
      {{"position", *table.position}, {"stand_in", table.stand_in}, {"pattern", table.pattern}});
}

void from_json(const nlohmann::json& json, ShardedTable& table) {
  table = {json.at("name"), json.at("key_columns")};
  if (!json.contains("position")) return;
  table.position = json.at("position").get<Position>();
  table.stand_in = json.at("stand_in");
  table.pattern = json.at("pattern");
}
// NOLINTEND(misc-use-internal-linkage)

void to_json(nlohmann::json& json, const Fleet& fleet) {
  json = {{"id", fleet.id},
          {"key", fleet.key},
          {"shards", fleet.shards},
          {"tables", fleet.tables},
          {"reference", fleet.reference},
          {"ignored", fleet.ignored}};
}

void from_json(const nlohmann::json& json, Fleet& fleet) {
  fleet = {json.at("id"),     json.at("key"),       json.at("shards"),
           json.at("tables"), json.at("reference"), json.at("ignored")};
}

}  // namespace ballast
