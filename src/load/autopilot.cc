#include "load/autopilot.h"

namespace ballast::load {
namespace {

// Crumbs of a budget would only buy many tiny moves.
constexpr double least_useful_budget = 0.1;
// Sizes drift while a plan runs, so the goal itself may never be seen.
constexpr double near_goal = 1.5;

}  // namespace

Autopilot::Decision Autopilot::decide(const Policy& policy, const Situation& situation) {
  if (situation.imbalance <= policy.goal() * near_goal) engaged_ = false;
  if (situation.imbalance <= policy.tolerance) {
    outside_since_.reset();
  } else if (!outside_since_) {
    outside_since_ = situation.now;
  }
  if (!engaged_) {
    if (!outside_since_) return {0, "every shard is inside the band"};
    const Seconds left = policy.patience - (situation.now - *outside_since_);
    if (left > Seconds(0))
      return {0, "acts in " + format_duration(left) + " if the imbalance lasts"};
    engaged_ = true;
  }
  if (!policy.windows.open(situation.now)) {
    return {0,
            "the next window opens in " + format_duration(policy.windows.opens_in(situation.now))};
  }
  const double budget = policy.daily_bytes - situation.bytes_today;
  if (budget <= policy.daily_bytes * least_useful_budget) return {0, "the day's budget is spent"};
  return {budget};
}

}  // namespace ballast::load
