#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "move/throttle_signals.h"
#include "pg/connection.h"

namespace ballast::move {

// Watches what concerns every move, from one thread. It reconnects by itself, and no call fails:
// while the catalog is away, its last word holds.
class FleetSensor {
 public:
  struct Reading {
    Fleet fleet;
    int copying = 1;  // The moves that share the network.
    Signal routers;
    std::string halt;
  };

  FleetSensor(Fleet fleet, std::string catalog_url, std::vector<std::string> loaded_shards);

  // Latency that stays high while the move is `barely_working` comes to count as usual.
  [[nodiscard]] Reading read(bool barely_working);

 private:
  void read_catalog();
  [[nodiscard]] Signal routers_latency(bool barely_working);
  [[nodiscard]] std::string failed_shards();

  std::string catalog_url_;
  std::vector<std::string> loaded_shards_;
  std::optional<pg::Connection> catalog_;
  Reading reading_;
  // By shard: the routers' usual p99, and the last one judged.
  std::map<std::string, double> usual_ms_;
  std::map<std::string, double> judged_ms_;
  std::vector<std::string> failed_;
  std::size_t next_to_ping_ = 0;
  Clock::time_point next_pings_;
};

}  // namespace ballast::move
