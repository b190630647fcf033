#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/map.h"
#include "pg/connection.h"

namespace ballast::catalog {

struct MapVersion {
  std::int64_t version = 0;
  std::string created_at;
  std::string who;
  std::string why;
};

// The map in force, or an older one. Fails with `invalid` if there is no such version.
[[nodiscard]] Map load_map(pg::Connection& catalog, std::optional<std::int64_t> version = {});

// Oldest first.
[[nodiscard]] std::vector<MapVersion> map_history(pg::Connection& catalog);

// In the caller's transaction, makes `next` the version after `current`, and announces it on the
// channel ballast_map (I4). Fails with `timed_out` if `current` is no longer in force: load again.
void publish_map(pg::Connection& catalog, const Map& current, const Map& next,
                 const std::string& why);

}  // namespace ballast::catalog
