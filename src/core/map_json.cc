#include "core/map_json.h"

#include <nlohmann/json.hpp>

namespace ballast {

nlohmann::ordered_json map_json(const Map& map) {
  using Json = nlohmann::ordered_json;
  Json json = {{"version", map.version},
               {"shards", Json::array()},
               {"ranges", Json::array()},
               {"pins", Json::object()}};
  for (const auto& stamp : map.stamps) json["shards"].push_back(stamp.first);
  for (const Span& span : map.spans) {
    json["ranges"].push_back({{"range", to_string(span.range)}, {"shard", span.shard}});
  }
  // Appended directly, since an ordered object searches all its keys at each insertion.
  auto& pins = json["pins"].get_ref<Json::object_t&>();
  pins.reserve(map.pins.size());
  for (const auto& [key, shard] : map.pins) pins.emplace_back(key, shard);
  json["salts"] = Json::object();
  for (const auto& [key, salt] : map.salts) {
    json["salts"][key] = {{"column", salt.column}, {"shards", salt.owners}};
  }
  return json;
}

}  // namespace ballast
