#include "load/pace.h"

#include <gtest/gtest.h>

#include <cmath>

#include "core/error.h"
#include "load/windows.h"

namespace ballast::load {
namespace {

using namespace std::chrono_literals;

constexpr Clock::time_point start(1h);

TEST(Account, LanesShareOneRateFromTheFirstSecond) {
  Account account;
  account.set_rate(1000, start);
  const double first = account.charge(500, 0s, start);
  const double second = account.charge(500, 0s, start);
  EXPECT_DOUBLE_EQ(account.wait_for(first, start).count(), 0.5);
  EXPECT_DOUBLE_EQ(account.wait_for(second, start).count(), 1);
  EXPECT_EQ(account.wait_for(second, start + 1s).count(), 0);
}

TEST(Account, APauseEarnsNoBurstButWorkingTimeCounts) {
  Account account;
  account.set_rate(1000, start);
  EXPECT_NEAR(account.wait_for(account.charge(1000, 400ms, start + 1h), start + 1h).count(), 0.6,
              0.03);
}

TEST(Account, ANewRateReachesALaneThatWaits) {
  Account account;
  account.set_rate(1, start);
  const double mark = account.charge(101, 0s, start);
  account.set_rate(100, start + 1s);
  EXPECT_DOUBLE_EQ(account.wait_for(mark, start + 1s).count(), 1);
  account.set_rate(0, start + 1s);
  EXPECT_EQ(account.wait_for(mark, start + 1s).count(), 0);
}

TEST(Effort, HalvesOnABreachButNeverStarves) {
  EXPECT_EQ(next_effort(2, Verdict::slow, 2), 1);
  EXPECT_EQ(next_effort(HUGE_VAL, Verdict::behind, 2), 1);
  double effort = 2;
  for (int period = 0; period < 100; ++period) effort = next_effort(effort, Verdict::slow, 2);
  EXPECT_GE(effort, 0.05);
  for (int period = 0; period < 40; ++period) effort = next_effort(effort, Verdict::room, 2);
  EXPECT_EQ(effort, 2);
}

TEST(LatencyJudge, JudgesAgainstLatencyAtRest) {
  LatencyJudge judge;
  const auto verdict = [&](double usual, std::initializer_list<double> outliers, double floor = 0) {
    for (int sample = 0; sample < 50; ++sample) judge.add_working(usual);
    for (const double sample : outliers) judge.add_working(sample);
    return judge.judge({1.25, floor}).verdict;
  };
  EXPECT_EQ(verdict(100, {}), Verdict::unknown);
  for (int sample = 0; sample < 50; ++sample) judge.add_resting(2);
  EXPECT_EQ(verdict(2.4, {}), Verdict::room);
  EXPECT_EQ(verdict(2, {3}), Verdict::steady);
  EXPECT_EQ(verdict(3, {}), Verdict::slow);
  EXPECT_EQ(verdict(2, {200}), Verdict::slow);
  EXPECT_EQ(verdict(3, {}, 5), Verdict::room);
  // The machine got slower for reasons of its own.
  for (int sample = 0; sample < 50; ++sample) judge.add_resting(10);
  EXPECT_EQ(verdict(10, {}), Verdict::room);
}

TEST(LagTracker, GrowsWhileAStandbyStandsStill) {
  LagTracker tracker;
  EXPECT_EQ(tracker.lag(100, 100, start), 0s);
  EXPECT_EQ(tracker.lag(200, 100, start + 1s), 0s);
  EXPECT_EQ(tracker.lag(300, 100, start + 9s), 8s);
  EXPECT_EQ(tracker.lag(400, 250, start + 10s), 1s);
  EXPECT_EQ(tracker.lag(400, 400, start + 11s), 0s);
}

TEST(Windows, RunPastMidnightAndTheEndOfTheWeek) {
  const std::chrono::sys_days monday(std::chrono::year(2024) / 1 / 1);
  EXPECT_TRUE(Windows("").open(monday));
  EXPECT_TRUE(Windows("22:00-06:00").open(monday + 5h + 59min));
  EXPECT_EQ(Windows("22:00-06:00").opens_in(monday + 6h), 16h);
  EXPECT_TRUE(Windows("Sun 22:00 - 2:00").open(monday + 1h));
  EXPECT_EQ(Windows("mon-fri 22:00-02:00").opens_in(monday + 1h), 21h);
  EXPECT_EQ(Windows("Saturday-Sunday, Thu 12:00-13:00").opens_in(monday), 84h);
}

TEST(Windows, RefuseWhatTheyCannotRead) {
  for (const char* text : {"night", "22-06", "25:00-26:00", "1:60-2:00", "03:00", "3:00-3:00",
                           "Mon-Xyz", "1:00-2:00-3:00", "-"}) {
    EXPECT_THROW(Windows::check(text), Error) << text;
  }
}

}  // namespace
}  // namespace ballast::load
