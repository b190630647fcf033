#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "catalog/catalog.h"
#include "cli/catalog_access.h"
#include "cli/output.h"
#include "control/uninstall.h"
#include "core/text.h"
#include "router/export/export.h"

namespace ballast::cli {
namespace {

constexpr const char* nothing_there = "ballast is not installed there. Nothing changed.";

int uninstall(const Arguments& arguments) {
  if (const auto url = arguments.value("--former-shard")) {
    confirm(arguments, "Let that database accept writes for any key again?");
    const bool changed = control::uninstall_former_shard(*url);
    print_result(arguments, {{"changed", changed}},
                 changed ? "Removed ballast from that database." : nothing_there);
    return 0;
  }
  const std::string url = catalog_url(arguments);
  if (pg::Connection probe(catalog::address(url)); !catalog::installed(probe)) {
    print_result(arguments, {{"changed", false}, {"shards", Json::array()}}, nothing_there);
    return 0;
  }
  pg::Connection catalog = catalog::open(url);
  confirm(arguments,
          "Remove the fence and the catalog, with every map version? The rows stay where they are, "
          "and the last map is saved to a file.");
  // Nothing else may know where the moves have put the rows.
  const std::string saved =
      arguments.value("--save-map")
          .value_or(fmt::format("ballast-map-{}.json", catalog::load_fleet(catalog).id));
  router::export_map(url, {router::file_store(saved)}, false, [](auto&&...) {});
  const std::vector<std::string> shards = control::uninstall_fleet(catalog);
  print_result(arguments, {{"changed", true}, {"shards", shards}, {"map", saved}},
               fmt::format("Removed ballast from the catalog and from {}. The last map is in {}.",
                           join_some(shards, 12), saved));
  return 0;
}

const Registration uninstall_command(
    {"uninstall",
     "Remove all that ballast installed, and leave the rows where they are",
     "ballast uninstall --save-map map.json",
     {{"--save-map", Option::Kind::optional,
       "The file for the last map (default: ballast-map-FLEET.json)"},
      {"--former-shard", Option::Kind::optional,
       R"(Only from this database, which "shard remove" left fenced)"}},
     uninstall});

}  // namespace
}  // namespace ballast::cli
