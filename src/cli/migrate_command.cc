#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/catalog_access.h"
#include "cli/fleet_output.h"
#include "control/migrate.h"

namespace ballast::cli {
namespace {

int migrate(const Arguments& arguments) {
  Json json = Json::array();
  std::string text;
  for (const auto& [what, from, to] : control::migrate(
           catalog_url(arguments), arguments.values("--former-shard"), asking(arguments))) {
    json.push_back({{"what", what}, {"from", from}, {"to", to}});
    text += fmt::format("Migrated {} from format {} to {}.\n", what, from, to);
  }
  print_result(arguments, {{"migrated", json}},
               text.empty() ? "The fleet is at this release's format. Nothing changed." : text);
  return 0;
}

const Registration migrate_command(
    {"migrate",
     "After an upgrade, bring ballast's own schemas to this release's format",
     "ballast migrate",
     {{"--former-shard", Option::Kind::repeated,
       R"(Also this database, which "shard remove" left fenced)"}},
     migrate});

}  // namespace
}  // namespace ballast::cli
