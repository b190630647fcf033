#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "pg/connection.h"
#include "router/route_table.h"

namespace ballast::router {

// A slice that the application writes to two shards.
struct DualWrite {
  std::int64_t move = 0;
  Slice slice;
  ShardId from = 0;
  ShardId to = 0;
};

// All that a router knows of the fleet at one moment. Immutable.
struct View {
  Fleet fleet;
  Map map;
  std::int64_t notice = 0;
  std::string digest;              // Changes with anything above, or with the moving slices.
  std::vector<std::string> names;  // By ShardId. One that left or was replaced keeps its place.
  std::vector<ShardId> members;    // In the order of fleet.shards.
  RouteTable routes;
  std::vector<DualWrite> dual_writes;

  // Rises whenever the key function or the sharded tables change, as in a rekey.
  std::uint32_t epoch = 0;
  std::set<std::vector<std::string>> key_columns;  // Of any table.
  // Each table's shard columns when this router first saw it, and whether any has others now.
  std::map<TableName, std::vector<std::string>> first_columns;
  bool columns_changed = false;

  [[nodiscard]] const Shard& shard(ShardId id) const { return fleet.shard(names[id]); }
  // Fails with `invalid`.
  [[nodiscard]] ShardId id_of(std::string_view name) const;
  [[nodiscard]] bool is_member(ShardId id) const;
  [[nodiscard]] std::int64_t stamp(ShardId id) const;
  // The one that holds a canonical key, if any.
  [[nodiscard]] const DualWrite* dual_write(std::string_view key, Position position) const;
};

// Fails with `refused` for a key that is written to two shards.
void require_one_writer(const View& view, std::string_view key, Position position);
[[noreturn]] void refuse_single_write(const DualWrite& dual);

// Gives `known` itself if nothing has changed.
[[nodiscard]] std::shared_ptr<const View> load_view(pg::Connection& catalog,
                                                    const std::shared_ptr<const View>& known);

}  // namespace ballast::router
