#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "catalog/routers.h"
#include "cli/catalog_access.h"
#include "cli/output.h"
#include "core/text.h"
#include "router/export/export.h"

namespace ballast::cli {
namespace {

int export_map(const Arguments& arguments) {
  const std::string key = arguments.value("--key").value_or("ballast/map");
  std::vector<router::Store> stores;
  if (const auto path = arguments.value("--out")) stores.push_back(router::file_store(*path));
  if (const auto url = arguments.value("--redis")) stores.push_back(router::redis_store(*url, key));
  if (const auto url = arguments.value("--etcd")) stores.push_back(router::etcd_store(*url, key));
  // A store that closes its connection is tried again.
  if (!stores.empty()) std::signal(SIGPIPE, SIG_IGN);  // NOLINT(concurrency-mt-unsafe)
  std::vector<std::string> labels(stores.size());
  std::ranges::transform(stores, labels.begin(), &router::Store::label);
  router::export_map(
      catalog_url(arguments), stores, arguments.has("--follow"),
      [&](std::int64_t version, const std::string& document) {
        if (stores.empty()) {
          fmt::print("{}\n", document);
        } else {
          print_result(arguments, {{"version", version}, {"stores", labels}},
                       fmt::format("Map version {} is in {}.", version, join(labels, " and ")));
        }
        std::fflush(stdout);
      });
  return 0;
}

int forget(const Arguments& arguments) {
  const std::string name = arguments.text("NAME");
  pg::Connection catalog = open_catalog(arguments);
  const auto count = [&](auto matches) {
    return std::ranges::count_if(
        catalog::load_routers(catalog),
        [&](const catalog::RouterState& router) { return router.name == name && matches(router); });
  };
  const auto running = [](const catalog::RouterState& router) {
    return router.leased && router.live;
  };
  std::int64_t forgotten = 0;
  if (count(std::not_fn(running)) > 0) {
    confirm(arguments,
            fmt::format("Cleanup will no longer wait for router \"{}\". Forget it?", name));
    forgotten = catalog::forget_router(catalog, name);
  } else if (count(running) > 0) {
    throw Error(ErrorKind::refused, fmt::format("router \"{}\" is running", name), "",
                "Stop it, and it removes itself.");
  }
  print_result(arguments, {{"name", name}, {"forgotten", forgotten}},
               forgotten > 0 ? fmt::format("Forgot router \"{}\".", name)
                             : fmt::format("The catalog knows of no router \"{}\".", name));
  return 0;
}

const Registration export_command(
    {"map export",
     "Write the map as JSON to stdout, a file, Redis or etcd",
     "ballast map export --out map.json --follow",
     {{"--out", Option::Kind::optional, "A file, which is replaced in one step"},
      {"--redis", Option::Kind::optional, "redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]"},
      {"--etcd", Option::Kind::optional, "http[s]://[USER:PASSWORD@]HOST[:PORT]"},
      {"--key", Option::Kind::optional, "The key in Redis or etcd (default: ballast/map)"},
      {"--follow", Option::Kind::flag, "Keep running, and export each new version"}},
     export_map});

const Registration forget_command({"router forget",
                                   "Stop waiting for a router that has been retired",
                                   "ballast router forget billing",
                                   {{"NAME", Option::Kind::required,
                                     "As \"ballast status\" lists it"}},
                                   forget});

}  // namespace
}  // namespace ballast::cli
