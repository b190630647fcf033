#pragma once

#include <string>
#include <vector>

#include "catalog/moves.h"
#include "core/fleet.h"
#include "core/stats.h"
#include "pg/connection.h"
#include "shard/survey.h"

// What a shard's declared capacity leaves for arriving rows, their indexes and their WAL (B41).
namespace ballast::control {

struct Room {
  double free_bytes = 0;  // On disk, once the unfinished moves have arrived.
  double expansion = 1;   // Bytes on disk for each byte that stats count.
  double max_wal_bytes = 0;

  [[nodiscard]] double disk_needed(double bytes) const;
  // The most bytes whose disk_needed() is free.
  [[nodiscard]] double fits() const;
};

// For a shard with a capacity.
[[nodiscard]] Room room_on(const Shard& shard, const shard::Vitals& vitals, const Stats& stats,
                           const std::vector<catalog::Move>& moves);

// Fails with `refused`, naming the bytes needed and free, if a target cannot hold what the requests
// bring. It measures only if a target has a capacity.
void require_room(pg::Connection& catalog, const std::vector<catalog::MoveRequest>& requests);

}  // namespace ballast::control
