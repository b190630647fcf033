#pragma once

#include <optional>
#include <string>

#include "core/units.h"
#include "load/windows.h"

namespace ballast::load {

// Decides when to rebalance, and how much; the planner decides what. It starts once a shard has
// been outside the band for a while, and goes on until all are inside half the band. The gap
// between the two is what keeps it from moving a little every day.
class Autopilot {
 public:
  struct Policy {
    double tolerance = 0.1;
    Seconds patience{};
    double daily_bytes = 0;
    Windows windows;

    [[nodiscard]] double goal() const { return tolerance / 2; }
  };

  struct Situation {
    Windows::Time now;
    double imbalance = 0;    // How far the worst shard is from its fair share, as a share of that.
    double bytes_today = 0;  // Of the moves that it began in the last 24 hours.
  };

  struct Decision {
    double max_bytes = 0;  // Above zero: plan for the goal within this, and run the plan.
    std::string reason;    // Why not, otherwise.
  };

  [[nodiscard]] Decision decide(const Policy& policy, const Situation& situation);
  // As of the last decision: a shard is outside the band, or a rebalance is half done.
  [[nodiscard]] bool sees_need() const { return engaged_ || outside_since_; }
  // The planner found nothing to do: wait for the next stay outside the band.
  void give_up() { *this = {}; }

 private:
  std::optional<Windows::Time> outside_since_;
  bool engaged_ = false;
};

}  // namespace ballast::load
