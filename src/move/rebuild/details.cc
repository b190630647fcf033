#include "move/rebuild/details.h"

#include <nlohmann/json.hpp>

namespace ballast::move {

using Json = nlohmann::json;

std::string to_details(const Rebuild& rebuild) {
  const shard::Twin& twin = rebuild.twin;
  Json json{{"table", Json::array({twin.table.schema, twin.table.name})},
            {"twin", Json::array({twin.schema, twin.table.name})},
            {"identity", twin.identity},
            {"asked", rebuild.asked},
            {"bytes_before", rebuild.bytes_before},
            {"bytes_after", rebuild.bytes_after},
            {"live_bytes_after", rebuild.live_bytes_after}};
  if (twin.layout) {
    json["layout"] = {
        {"key", twin.layout->key}, {"names", twin.layout->names}, {"bounds", twin.layout->bounds}};
  }
  return json.dump();
}

Rebuild parse_rebuild(const std::string& details) {
  const Json json = Json::parse(details);
  Rebuild rebuild{{{json.at("table").at(0), json.at("table").at(1)},
                   json.at("twin").at(0),
                   std::nullopt,
                   json.at("identity")},
                  json.at("asked"),
                  json.at("bytes_before"),
                  json.at("bytes_after"),
                  json.at("live_bytes_after")};
  if (const auto layout = json.find("layout"); layout != json.end())
    rebuild.twin.layout = {layout->at("key"), layout->at("names"), layout->at("bounds")};
  return rebuild;
}

}  // namespace ballast::move
