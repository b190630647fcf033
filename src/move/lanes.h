#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "move/job.h"

namespace ballast::move {

// A session on the source and on each target, connected when first used.
class Lane {
 public:
  explicit Lane(const Job& job) : job_(job) {}

  // Opens the sessions on the source and on the job's target at once, where both will be needed.
  void connect(const Job& job);
  // During a round, this is in a transaction that has the round's snapshot.
  pg::Connection& source();
  pg::Connection& target(const Job& job);
  pg::Connection& on(const Job& job, Side side) {
    return side == Side::source ? source() : target(job);
  }

  // Sends one statement to each of the job's shards, and gives the source's result, then the
  // target's.
  std::pair<pg::Result, pg::Result> ask_both(const Job& job, const std::string& source_sql,
                                             const std::string& target_sql);

 private:
  friend class Lanes;

  const Job& job_;
  std::optional<pg::Connection> source_;
  std::map<const Job*, pg::Connection> targets_;
  std::string join_snapshot_;  // Statements, if that is still to do.
  Clock::time_point next_look_;
};

// Runs chunks side by side, as many at once as the throttle allows.
class Lanes {
 public:
  // Works on one chunk, and says whether there was one.
  using Step = std::function<bool(Lane&)>;

  explicit Lanes(Job& job);

  // Keeps only as many lanes as the lock tables of that job's shards have room for, and at least
  // one.
  void fit_lock_tables(Job& job, const std::vector<MovingTable>& tables);
  // Ahead of its first chunk.
  void connect_first() { lanes_.front().connect(job_); }

  // Calls `step` until there is no chunk left, the move is held, `time` has passed, or somebody
  // waits for the snapshot's tables. Every lane has ended when this returns. `join_snapshot` opens
  // a lane's transaction on the source, and may be empty.
  void run(const std::string& join_snapshot, Seconds time, const Step& step);

  // Another lane has failed, so nothing should wait for it.
  [[nodiscard]] bool failed() const { return failed_; }

 private:
  bool take_step(Lane& lane, const Step& step);

  Job& job_;
  std::vector<Lane> lanes_;
  std::atomic<bool> failed_ = false;
};

}  // namespace ballast::move
