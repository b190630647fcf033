#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "catalog/catalog.h"
#include "cli/catalog_access.h"
#include "cli/output.h"

namespace ballast::cli {
namespace {

int locate(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  const KeyFunction function = catalog::load_fleet(catalog).key;
  const std::string key = canonical_key(function.type, arguments.text("KEY"));
  const Position position = catalog::locator(catalog, function)(key);
  const pg::Result found =
      catalog.query("SELECT ballast.locate($1), version FROM ballast.fleet", {key});
  const pg::Row row = found[0];
  print_result(arguments,
               {{"shard", row.text(0)}, {"position", position}, {"version", row.integer(1)}},
               fmt::format("Key {} is on shard \"{}\" (position {}, map version {}).", key,
                           row.view(0), position, row.integer(1)));
  return 0;
}

const Registration locate_command({"locate",
                                   "Say which shard owns a key",
                                   "ballast locate 42",
                                   {{"KEY", Option::Kind::required, "A value of the shard column"}},
                                   locate});

}  // namespace
}  // namespace ballast::cli
