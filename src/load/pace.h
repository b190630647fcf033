#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "core/units.h"

// The throttle's law. Nothing here reads a clock or a server.
namespace ballast::load {

// Work is done first and paid for afterwards, at a rate that may change while lanes wait.
class Account {
 public:
  // Earns what the old rate brought until `now`. A rate of zero means that work is free.
  void set_rate(double per_second, Clock::time_point now);
  // Books work that took `busy`, and gives the mark at which it is paid for. Idle time before the
  // work counts for little, so a pause is not followed by a burst.
  double charge(double amount, Seconds busy, Clock::time_point now);
  [[nodiscard]] Seconds wait_for(double mark, Clock::time_point now) const;

 private:
  [[nodiscard]] double earned(Clock::time_point now) const;

  double per_second_ = 0;
  double charged_ = 0;
  double earned_ = 0;
  Clock::time_point earned_at_;
};

// What the signals said in one period, from best to worst.
enum class Verdict : std::uint8_t {
  unused,  // No application uses these shards.
  room,
  steady,   // Near a limit.
  unknown,  // An application is there, and its usual latency is not known yet.
  slow,     // A noisy signal is past its limit.
  behind,   // A backlog is past its limit.
};

// The effort is the seconds of work allowed per second: 0.25 is one lane a quarter of the time,
// and 2 is two lanes. It halves on a breach and climbs while there is room, and never reaches zero.
inline constexpr double cautious_effort = 0.25;
[[nodiscard]] double next_effort(double effort, Verdict verdict, double most);

// How long a chunk may take, as a share of the longest. A request that meets a burst of work waits
// for as long as that lasts, however rare the bursts are, so they shrink faster than the effort.
[[nodiscard]] double chunk_share(double effort);

// Nearest rank; zero for no values.
[[nodiscard]] double quantile(std::vector<double> values, double share);

// Compares latency under ballast's work with latency while it rests.
class LatencyJudge {
 public:
  struct Limit {
    double ratio = 1;
    double floor_ms = 0;  // Anything faster is fine.
  };
  struct Finding {
    Verdict verdict = Verdict::unknown;
    double p99_ms = 0;
    double usual_ms = 0;
  };

  void add_resting(double milliseconds);
  void add_working(double milliseconds) { working_.push_back(milliseconds); }
  // Judges the working samples since the last call.
  [[nodiscard]] Finding judge(Limit limit);

 private:
  std::deque<double> resting_;
  std::vector<double> working_;
};

// How long ago the primary wrote what a standby has yet to replay. The server's own figure stops
// growing when a standby stops answering.
class LagTracker {
 public:
  [[nodiscard]] Seconds lag(std::uint64_t written, std::uint64_t replayed, Clock::time_point now);

 private:
  std::deque<std::pair<std::uint64_t, Clock::time_point>> unreplayed_;
};

}  // namespace ballast::load
