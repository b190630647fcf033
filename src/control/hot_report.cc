#include "control/hot_report.h"

#include <nlohmann/json.hpp>

#include "load/diagnosis.h"

namespace ballast::control {

using Json = nlohmann::ordered_json;

Json hot_report(const Fleet& fleet, const Map& map, const catalog::StoredHeat& heat,
                const std::map<std::string, catalog::Traffic>& traffic) {
  constexpr std::size_t reported_keys = 100;
  const double total = heat.total();
  const auto with_load = [&](Json item, load::Requests count) {
    item["share"] = total > 0 ? std::min(1.0, count.total() / total) : 0;
    item["reads_per_s"] = heat.per_second(count).reads;
    item["writes_per_s"] = heat.per_second(count).writes;
    return item;
  };

  Json shards = Json::array();
  auto loads = load_by_shard(heat, map);
  for (const Shard& shard : fleet.shards) {
    Json item = with_load({{"name", shard.name}}, loads[shard.name]);
    if (const auto found = traffic.find(shard.name); found != traffic.end()) {
      item["requests_per_s"] = found->second.requests_per_s;
      item["bytes_per_s"] = found->second.bytes_per_s;
      item["p50_ms"] = found->second.p50_ms;
      item["p99_ms"] = found->second.p99_ms;
    }
    shards.push_back(std::move(item));
  }
  Json findings = Json::array();
  for (const load::Finding& finding : diagnose(heat, map, fleet)) {
    findings.push_back({{"kind", to_string(finding.trouble)},
                        {"shard", finding.shard},
                        {"share", finding.share},
                        {"fair_share", finding.fair_share},
                        {"explanation", finding.explanation},
                        {"commands", finding.commands}});
  }
  Json keys = Json::array();
  for (const load::KeyHeat& key : heat.keys) {
    if (keys.size() == reported_keys) break;
    keys.push_back(
        with_load({{"key", key.key}, {"shard", owner(map, key.key, key.position)}}, key.requests));
  }
  return {{"source", heat.sampled ? "change stream" : "routers"},
          {"requests", total},
          {"shards", std::move(shards)},
          {"findings", std::move(findings)},
          {"keys", std::move(keys)}};
}

}  // namespace ballast::control
