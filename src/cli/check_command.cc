#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/catalog_access.h"
#include "cli/output.h"
#include "control/check.h"

namespace ballast::cli {
namespace {

int check(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  const std::vector<shard::Finding> findings = control::check_fleet(catalog);
  Json obstacles = Json::array();
  Json notes = Json::array();
  for (const shard::Finding& finding : findings) {
    (finding.blocks ? obstacles : notes)
        .push_back({{"problem", finding.problem}, {"remedy", finding.remedy}});
  }
  const std::string verdict = obstacles.empty() ? "Nothing stands in the way of moving data."
                                                : fmt::format("{} obstacle{}:{}", obstacles.size(),
                                                              obstacles.size() == 1 ? "" : "s",
                                                              shard::list_findings(findings, true));
  print_result(
      arguments, {{"ok", obstacles.empty()}, {"obstacles", obstacles}, {"notes", notes}},
      fmt::format("Worth knowing:{}\n\n{}", shard::list_findings(findings, false), verdict));
  return obstacles.empty() ? 0 : 1;
}

const Registration check_command({"check",
                                  "List every obstacle to moving data, each with its remedy",
                                  "ballast check",
                                  {},
                                  check});

}  // namespace
}  // namespace ballast::cli
