#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/catalog_access.h"
#include "cli/fleet_output.h"
#include "cli/output.h"
#include "control/adopt.h"
#include "control/discover.h"
#include "control/map_import.h"
#include "core/text.h"
#include "os/file.h"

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

std::vector<Span> imported_spans(const Arguments& arguments, const Fleet& fleet) {
  const auto path = arguments.value("--map");
  if (!path) return {};
  return control::import_spans(os::read_file(*path), *path, fleet, arguments.text("--inclusive"));
}

int discover(const Arguments& arguments) {
  if (!arguments.has("--discover") || !arguments.has("URL")) {
    throw Error(
        ErrorKind::invalid, "--discover and addresses go together", "",
        R"(Run "ballast init --discover URL..." to draft ballast.toml, or "ballast init" to adopt what it lists.)");
  }
  const control::Draft draft = control::discover(arguments.values("URL"));
  print_result(arguments,
               {{"fits", draft.fits}, {"evidence", draft.evidence}, {"config", draft.toml}},
               draft.toml);
  if (draft.fits) return 0;
  print_error({ErrorKind::refused, "no key function fits the rows", join(draft.evidence, "\n"),
               "Complete the draft by hand: [key] sql takes any immutable expression, and "
               "[directory] a table of tenants."},
              false);
  return 1;
}

int init(const Arguments& arguments) {
  if (arguments.has("--discover") || arguments.has("URL")) return discover(arguments);
  control::Config config = control::read_config(config_path(arguments));
  config.catalog = catalog_url(arguments);
  const control::Adoption adoption = control::adopt(
      config, [&arguments](const Fleet& fleet) { return imported_spans(arguments, fleet); },
      asking(arguments));

  std::string text = headline(adoption) + strays_text(adoption.strays);
  if (!adoption.repeated) text += R"(Next, run "ballast check".)";
  print_result(arguments,
               {{"fleet", adoption.fleet.id},
                {"version", adoption.map.version},
                {"changed", !adoption.repeated || !adoption.restored.empty()},
                {"shards", adoption.fleet.shards.size()},
                {"tables", adoption.fleet.tables.size()},
                {"pins", adoption.map.pins.size()},
                {"misplaced", strays_json(adoption.strays)}},
               text);
  return 0;
}

const Registration init_command(
    {"init",
     "Adopt the fleet in ballast.toml as map version 1",
     "ballast init --discover service=a service=b > ballast.toml && ballast init",
     {{"--discover", Option::Kind::flag,
       "Change nothing: print a ballast.toml that fits these shards' rows"},
      {"URL", Option::Kind::repeated, "With --discover, each shard's connection string"},
      {"--map", Option::Kind::optional, "A CSV file of the fleet's ranges or ring tokens"},
      {"--inclusive", Option::Kind::optional,
       "Which bound of its ranges is inside: lower, upper or both"}},
     init});

}  // namespace
}  // namespace ballast::cli
