#include "load/autopilot.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <random>

#include "plan/plan.h"

namespace ballast {
namespace {

using namespace std::chrono_literals;
using load::Autopilot;

constexpr double gigabyte = 1 << 30;
constexpr std::chrono::sys_days monday(std::chrono::year(2024) / 1 / 1);

TEST(Autopilot, WaitsOutItsPatienceAndThenGoesOnInsideTheBand) {
  const Autopilot::Policy policy{0.1, 6h, 100};
  Autopilot autopilot;
  const auto allowed = [&](std::chrono::hours time, double imbalance, double spent = 0) {
    return autopilot.decide(policy, {monday + time, imbalance, spent}).max_bytes;
  };
  EXPECT_EQ(allowed(0h, 0.3), 0);
  EXPECT_EQ(allowed(5h, 0.09), 0);  // It was a spike.
  EXPECT_EQ(allowed(7h, 0.3), 0);
  EXPECT_EQ(allowed(13h, 0.3, 40), 60);
  EXPECT_EQ(allowed(14h, 0.09, 95), 0);
  EXPECT_EQ(allowed(40h, 0.09), 100);
  EXPECT_EQ(allowed(41h, 0.05), 0);
  EXPECT_EQ(allowed(99h, 0.09), 0);
}

// 200 shards of 40 ranges. Each range grows at a rate of its own, which drifts. Most days a range
// swells for a few hours, and every month a tenant imports data for good.
class Year {
 public:
  static constexpr int shards = 200;
  static constexpr int ranges = shards * 40;
  static constexpr int hours_per_step = 3;

  Year() {
    for (int shard = 0; shard < shards; ++shard)
      snapshot_.members.push_back({std::to_string(shard)});
    for (int range = 0; range < ranges; ++range) {
      snapshot_.pieces.push_back(
          {{range, range}, range % shards, {10 * gigabyte * (0.8 + 0.4 * draw())}});
      growth_.push_back(new_growth());
    }
  }

  void step(int number) {
    bytes(swollen_) -= std::exchange(swelling_, 0);
    for (int range = 0; range < ranges; ++range) bytes(range) += growth_[range];
    for (int turn = 0; turn < 10; ++turn) growth_[any_range()] = new_growth();
    if (number % 11 == 0) bytes(swollen_ = any_range()) += swelling_ = 150 * gigabyte;
    if (number % 240 == 100) bytes(any_range()) += 80 * gigabyte;
  }

  [[nodiscard]] double imbalance(bool with_swelling) const {
    std::vector<double> sizes(shards);
    for (const plan::Piece& piece : snapshot_.pieces) sizes[piece.shard] += piece.load.bytes;
    if (!with_swelling) sizes[snapshot_.pieces[swollen_].shard] -= swelling_;
    const double fair = std::reduce(sizes.begin(), sizes.end()) / shards;
    const auto [least, most] = std::ranges::minmax(sizes);
    return std::max(most / fair - 1, 1 - least / fair);
  }

  [[nodiscard]] double total() const {
    double sum = 0;
    for (const plan::Piece& piece : snapshot_.pieces) sum += piece.load.bytes;
    return sum;
  }

  double rebalance(double tolerance, double max_bytes, int day) {
    const plan::Plan plan = make_plan(snapshot_, {.tolerance = tolerance, .max_bytes = max_bytes});
    for (const plan::PlannedMove& move : plan.moves) {
      for (const Range range : move.slice.ranges.ranges()) {
        for (Position piece = range.first; piece <= range.last; ++piece) {
          snapshot_.pieces[piece].shard = std::stoi(move.to);
          moved_on[piece].push_back(day);
        }
      }
    }
    return plan.bytes;
  }

  std::map<Position, std::vector<int>> moved_on;

 private:
  double draw() { return static_cast<double>(random_() >> 11U) * 0x1p-53; }
  int any_range() { return static_cast<int>(random_() % ranges); }
  double& bytes(int range) { return snapshot_.pieces[range].load.bytes; }
  // On average a range doubles in the year, but most of the growth is in a few.
  double new_growth() { return std::pow(draw(), 7) * 8 * 10 * gigabyte * hours_per_step / 8760; }

  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
  plan::Snapshot snapshot_;
  std::vector<double> growth_;
  int swollen_ = 0;
  double swelling_ = 0;
};

TEST(Autopilot, KeepsTwoHundredShardsInTheBandForAYearWithoutThrashing) {
  const Autopilot::Policy policy{0.1, 6h, 1024 * gigabyte, load::Windows("00:00-07:00")};
  constexpr int steps_per_day = 24 / Year::hours_per_step;
  constexpr int steps = 365 * steps_per_day;
  Year year;
  Year unattended;
  Autopilot autopilot;
  std::deque<double> last_day(steps_per_day - 1);
  int plans = 0;
  int outside = 0;
  int run = 0;
  int longest_run = 0;
  double moved = 0;
  for (int step = 0; step < steps; ++step) {
    year.step(step);
    unattended.step(step);
    const auto now = monday + std::chrono::hours(step * Year::hours_per_step);
    const double spent = std::reduce(last_day.begin(), last_day.end());
    const double allowed = autopilot.decide(policy, {now, year.imbalance(true), spent}).max_bytes;
    const double bytes =
        allowed > 0 ? year.rebalance(policy.goal(), allowed, step / steps_per_day) : 0;
    if (allowed > 0 && bytes == 0) autopilot.give_up();
    ASSERT_LE(spent + bytes, policy.daily_bytes);
    ASSERT_TRUE(bytes == 0 || policy.windows.open(now));
    last_day.pop_front();
    last_day.push_back(bytes);
    moved += bytes;
    plans += bytes > 0 ? 1 : 0;
    run = year.imbalance(false) > policy.tolerance ? run + 1 : 0;
    outside += std::min(run, 1);
    longest_run = std::max(longest_run, run);
  }
  const auto again_within_a_month = std::ranges::count_if(year.moved_on, [](const auto& item) {
    return std::ranges::adjacent_find(item.second, [](int first, int next) {
             return next - first < 30;
           }) != item.second.end();
  });
  std::cout << "plans " << plans << ", share of the data moved " << moved / year.total()
            << ", ranges moved " << year.moved_on.size() << ", again within a month "
            << again_within_a_month << ", share of the time outside "
            << static_cast<double>(outside) / steps << ", longest in hours "
            << longest_run * Year::hours_per_step << ", final imbalance unattended "
            << unattended.imbalance(false) << '\n';
  EXPECT_GT(unattended.imbalance(false), 0.25);
  EXPECT_LT(outside, steps / 20);
  EXPECT_LE(longest_run, 2 * steps_per_day);
  EXPECT_LT(plans, 52);
  EXPECT_LT(moved, year.total() / 10);
  EXPECT_LE(again_within_a_month, year.moved_on.size() / 20);
}

}  // namespace
}  // namespace ballast
