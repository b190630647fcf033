#include "cli/fleet_output.h"

#include <nlohmann/json.hpp>

namespace ballast::cli {

control::Confirm asking(const Arguments& arguments) {
  return [&arguments](const std::string& question) { confirm(arguments, question); };
}

std::string strays_text(const std::vector<shard::Strays>& all) {
  std::string text;
  for (const shard::Strays& strays : all) text += "warning: " + describe(strays) + "\n";
  return all.empty() ? "" : text + shard::strays_remedy + "\n";
}

Json strays_json(const std::vector<shard::Strays>& all) {
  Json json = Json::array();
  for (const shard::Strays& strays : all) {
    json.push_back({{"shard", strays.shard},
                    {"table", strays.table.display()},
                    {"rows", strays.rows},
                    {"estimated", strays.estimated},
                    {"example_key", strays.example_key}});
  }
  return json;
}

}  // namespace ballast::cli
