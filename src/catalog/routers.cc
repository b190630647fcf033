#include "catalog/routers.h"

#include <fmt/core.h>

#include <algorithm>

namespace ballast::catalog {

const Setting required_routers{"routers", "", Setting::any,
                               "Routers that must follow the map before a cutover, with commas"};

namespace {

std::optional<std::string> missing_router(const std::vector<RouterState>& routers,
                                          const Settings& settings, std::int64_t version) {
  for (const std::string& name : settings.list(required_routers)) {
    if (std::none_of(routers.begin(), routers.end(), [&](const RouterState& router) {
          return router.name == name && router.live && router.version >= version;
        })) {
      return fmt::format("router \"{}\" does not follow map version {}", name, version);
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<RouterState> load_routers(pg::Connection& catalog) {
  std::vector<RouterState> routers;
  for (const pg::Row row : catalog.execute(R"(
      SELECT name, instance, version, notice, lease_until IS NOT NULL,
        lease_until > clock_timestamp() IS NOT FALSE, extract(epoch FROM clock_timestamp() - seen_at)
      FROM ballast.router ORDER BY name, instance)")) {
    routers.push_back({row.text(0), row.text(1), row.integer(2), row.integer(3), row.boolean(4),
                       row.boolean(5), Seconds(row.real(6))});
  }
  return routers;
}

std::optional<std::string> holds_cutover(const std::vector<RouterState>& routers,
                                         const Settings& settings, const Move& move) {
  for (const RouterState& router : routers) {
    if (router.leased && router.live && router.notice < move.notice) {
      return fmt::format("router \"{}\" does not guard the slice yet", router.name);
    }
  }
  return missing_router(routers, settings, move.base_version);
}

std::optional<std::string> holds_cleanup(const std::vector<RouterState>& routers,
                                         const Settings& settings, const Move& move) {
  for (const RouterState& router : routers) {
    if (router.live && router.version < move.version) {
      return fmt::format("router \"{}\" has map version {}, not {}", router.name, router.version,
                         move.version);
    }
  }
  return missing_router(routers, settings, move.version);
}

std::vector<std::string> take_sampled_keys(pg::Connection& catalog, std::int64_t move, int most) {
  return catalog
      .query(
          "DELETE FROM ballast.sampled_key WHERE move = $1 AND key IN"
          " (SELECT key FROM ballast.sampled_key WHERE move = $1 LIMIT $2) RETURNING key",
          {move, most})
      .column(0);
}

}  // namespace ballast::catalog
