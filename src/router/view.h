#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "pg/connection.h"
#include "router/route_table.h"

namespace ballast::router {

// All that a router knows of the fleet at one moment. Immutable.
struct View {
  Fleet fleet;
  Map map;
  std::int64_t notice = 0;
  std::string digest;              // Changes with anything above, or with the moving slices.
  std::vector<std::string> names;  // By ShardId. Shards that have left keep their place.
  std::vector<ShardId> members;    // In the order of fleet.shards.
  RouteTable routes;

  [[nodiscard]] const Shard& shard(ShardId id) const { return fleet.shard(names[id]); }
  // Fails with `invalid`.
  [[nodiscard]] ShardId id_of(std::string_view name) const;
  [[nodiscard]] std::int64_t stamp(ShardId id) const;
};

// Gives `known` itself if nothing has changed.
[[nodiscard]] std::shared_ptr<const View> load_view(pg::Connection& catalog,
                                                    const std::shared_ptr<const View>& known);

}  // namespace ballast::router
