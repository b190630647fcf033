#include "control/room.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "catalog/catalog.h"
#include "control/stats.h"
#include "control/status.h"
#include "core/error.h"

namespace ballast::control {
namespace {

constexpr double telling_bytes = 64 << 20;

// Stats know only B-trees. The most compact large shard shows what other indexes add.
double expansion_of(const Stats& stats) {
  std::optional<double> least;
  for (const ShardStats& shard : stats.shards) {
    const double held = shard.owned.bytes + shard.foreign_bytes;
    if (held < telling_bytes) continue;
    const double ratio = static_cast<double>(shard.table_bytes) / held;
    least = std::min(least.value_or(ratio), ratio);
  }
  return std::max(least_expansion, least.value_or(0));
}

}  // namespace

double Room::disk_needed(double bytes) const {
  return (bytes * expansion) + std::min(bytes * expansion, max_wal_bytes);
}

double Room::fits() const {
  return std::max({0.0, free_bytes / 2, free_bytes - max_wal_bytes}) / expansion;
}

Room room_on(const Shard& shard, const shard::Vitals& vitals, const Stats& stats,
             const std::vector<catalog::Move>& moves) {
  Room room{static_cast<double>(shard.capacity_bytes - vitals.disk_bytes), expansion_of(stats),
            static_cast<double>(vitals.max_wal_bytes)};
  for (const catalog::Move& move : moves) {
    if (move.to != shard.name || move.stage > Stage::copying) continue;
    const double copied = move.stage == Stage::copying ? move.progress.fraction : 0;
    room.free_bytes -= estimate_bytes(stats, move.slice) * (1 - copied) * room.expansion;
  }
  return room;
}

void require_room(pg::Connection& catalog, const std::vector<catalog::MoveRequest>& requests) {
  const Fleet fleet = catalog::load_fleet(catalog);
  if (std::ranges::none_of(requests, [&](const catalog::MoveRequest& request) {
        return fleet.shard(request.to).capacity_bytes > 0;
      })) {
    return;
  }
  const std::vector<shard::Vitals> vitals = fleet_vitals(fleet);
  const Stats stats = current_stats(catalog, vitals);
  const std::vector<catalog::Move> moves = catalog::load_open_moves(catalog);
  std::map<std::string, double> arriving;
  for (const catalog::MoveRequest& request : requests) {
    arriving[request.to] += estimate_bytes(stats, request.slice);
  }
  for (const auto& [name, bytes] : arriving) {
    const Shard& shard = fleet.shard(name);
    if (shard.capacity_bytes == 0) continue;
    const Room room = room_on(shard, vitals[&shard - fleet.shards.data()], stats, moves);
    if (bytes <= room.fits() * planned_slack) continue;
    throw Error(
        ErrorKind::refused,
        fmt::format("shard \"{}\" is too full: it needs {} and has {} free", name,
                    format_bytes(room.disk_needed(bytes)),
                    format_bytes(std::max(0.0, room.free_bytes))),
        fmt::format("Its capacity is {}. Arriving rows need room for their indexes and WAL too.",
                    format_bytes(static_cast<double>(shard.capacity_bytes))),
        R"(Run "ballast cleanup", raise its capacity, or choose another target.)");
  }
}

}  // namespace ballast::control
