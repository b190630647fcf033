#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/catalog_access.h"
#include "cli/output.h"
#include "control/adopt.h"
#include "core/text.h"

namespace ballast::cli {
namespace {

std::string headline(const control::Adoption& adoption) {
  const Fleet& fleet = adoption.fleet;
  if (!adoption.repeated) {
    return fmt::format("Adopted {} shard{} and {} table{} as map version 1. No data moved.\n",
                       fleet.shards.size(), fleet.shards.size() == 1 ? "" : "s",
                       fleet.tables.size(), fleet.tables.size() == 1 ? "" : "s");
  }
  return fmt::format(
      "The fleet is already adopted, and at map version {}. {}\n", adoption.map.version,
      adoption.restored.empty() ? "Nothing changed."
                                : "Restored the fence on " + join(adoption.restored, ", ") + ".");
}

int init(const Arguments& arguments) {
  control::Config config = control::read_config(config_path(arguments));
  config.catalog = catalog_url(arguments);
  const control::Adoption adoption = control::adopt(
      config, {}, [&arguments](const std::string& question) { confirm(arguments, question); });

  std::string text = headline(adoption);
  Json misplaced = Json::array();
  for (const shard::Strays& strays : adoption.strays) {
    text += fmt::format("warning: {}\n", describe(strays));
    misplaced.push_back({{"shard", strays.shard},
                         {"table", strays.table.display()},
                         {"rows", strays.rows},
                         {"estimated", strays.estimated},
                         {"example_key", strays.example_key}});
  }
  if (!misplaced.empty()) {
    text +=
        "A shard refuses writes to rows that it does not own. To delete them or carry them to "
        "their owner, SET ballast.mover = 'on' in that session.\n";
  }
  if (!adoption.repeated) text += R"(Next, run "ballast check".)";
  print_result(arguments,
               {{"fleet", adoption.fleet.id},
                {"version", adoption.map.version},
                {"changed", !adoption.repeated || !adoption.restored.empty()},
                {"shards", adoption.fleet.shards.size()},
                {"tables", adoption.fleet.tables.size()},
                {"pins", adoption.map.pins.size()},
                {"misplaced", misplaced}},
               text);
  return 0;
}

const Registration init_command({"init",
                                 "Adopt the fleet in ballast.toml as map version 1",
                                 "ballast init --config ballast.toml",
                                 {},
                                 init});

}  // namespace
}  // namespace ballast::cli
