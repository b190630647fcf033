#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/settings.h"
#include "load/autopilot.h"
#include "pg/connection.h"
#include "plan/plan.h"

namespace ballast::control {

struct Proposal {
  std::string id;
  plan::Plan plan;
};

// Measures the fleet on a schedule, proposes a plan when a shard is outside the band, and begins
// it if the autopilot is on and agrees.
class Pilot {
 public:
  struct Report {
    std::shared_ptr<const Proposal> proposal;  // May be null.
    std::string state;
  };

  // Gives the moves that it began. For one thread.
  std::vector<std::int64_t> tend(pg::Connection& catalog);

  // These are for any thread.
  [[nodiscard]] Report report() const;
  // Gives the proposal's moves. Fails with `refused` if it is no longer the current one.
  std::vector<std::int64_t> approve(pg::Connection& catalog, const std::string& id);

 private:
  static constexpr const char* under_way = "moves are under way";

  std::vector<std::int64_t> decide(pg::Connection& catalog, const Settings& settings);
  void set_report(std::shared_ptr<const Proposal> proposal, std::string state);

  load::Autopilot autopilot_;
  std::string basis_;  // Of the last decision: the same facts need no new plan.
  Clock::time_point next_decision_;
  mutable std::mutex mutex_;
  Report report_;
  std::shared_ptr<const Proposal> previous_;
};

}  // namespace ballast::control
