#include "load/pace.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ballast::load {
namespace {

constexpr Seconds idle_credit(0.02);
constexpr double climb = 1.25;
// Latency may be high for reasons that are not ours, so it cannot slow a move as far as a backlog.
constexpr double least_effort_when_slow = 0.05;
constexpr double least_effort = 0.01;

constexpr std::size_t fewest_resting = 20;
constexpr std::size_t most_resting = 400;
constexpr std::size_t most_lag_samples = 4096;

}  // namespace

double Account::earned(Clock::time_point now) const {
  if (per_second_ == 0) return charged_;
  return earned_ + per_second_ * Seconds(now - earned_at_).count();
}

void Account::set_rate(double per_second, Clock::time_point now) {
  earned_ = earned(now);
  earned_at_ = now;
  per_second_ = per_second;
}

double Account::charge(double amount, Seconds busy, Clock::time_point now) {
  earned_ = std::min(earned(now), charged_ + per_second_ * (busy + idle_credit).count());
  earned_at_ = now;
  return charged_ += amount;
}

Seconds Account::wait_for(double mark, Clock::time_point now) const {
  const double owed = mark - earned(now);
  return Seconds(owed > 0 ? owed / per_second_ : 0);
}

double next_effort(double effort, Verdict verdict, double most) {
  effort = std::min(effort, most);
  switch (verdict) {
    case Verdict::unused:
      return std::min(most, std::max(effort * 4, 1.0));
    case Verdict::room:
      return std::min(most, effort * climb);
    case Verdict::steady:
      return effort;
    case Verdict::unknown:
      return std::min(effort, cautious_effort);
    case Verdict::slow:
      return std::max(effort / 2, least_effort_when_slow);
    case Verdict::behind:
      return std::max(effort / 2, least_effort);
  }
  return effort;
}

double chunk_share(double effort) { return std::pow(std::min(effort, 1.0), 3); }

double quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  const double rank = std::max(1.0, std::ceil(share * static_cast<double>(values.size())));
  const auto nth = values.begin() + static_cast<std::ptrdiff_t>(rank) - 1;
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

void LatencyJudge::add_resting(double milliseconds) {
  resting_.push_back(milliseconds);
  if (resting_.size() > most_resting) resting_.pop_front();
}

LatencyJudge::Finding LatencyJudge::judge(Limit limit) {
  const std::vector<double> working = std::exchange(working_, {});
  if (resting_.size() < fewest_resting) return {};
  // One hiccup during a rest must not excuse everything after it.
  const double rank = std::min(0.99, 1 - 1.5 / static_cast<double>(resting_.size()));
  Finding finding{Verdict::steady, quantile(working, 0.99),
                  quantile({resting_.begin(), resting_.end()}, rank)};
  if (working.empty()) return finding;
  const double limit_ms = std::max(finding.usual_ms * limit.ratio, limit.floor_ms);
  // A period has too few samples for a p99, and one slow sample in it is to be expected. A stall
  // counts as the several samples that it kept from being taken.
  double excess = 0;
  for (const double sample : working) excess += sample > limit_ms ? sample / limit_ms : 0;
  if (excess == 0) finding.verdict = Verdict::room;
  if (excess >= 2) finding.verdict = Verdict::slow;
  return finding;
}

Seconds LagTracker::lag(std::uint64_t written, std::uint64_t replayed, Clock::time_point now) {
  if (!unreplayed_.empty() && written < unreplayed_.back().first) unreplayed_.clear();  // Failover.
  if (unreplayed_.size() == most_lag_samples) unreplayed_.pop_back();
  unreplayed_.emplace_back(written, now);
  while (!unreplayed_.empty() && unreplayed_.front().first <= replayed) unreplayed_.pop_front();
  return unreplayed_.empty() ? Seconds(0) : now - unreplayed_.front().second;
}

}  // namespace ballast::load
