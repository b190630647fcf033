#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "move/attach.h"
#include "move/capture.h"
#include "move/constraints.h"
#include "move/follower.h"
#include "move/job.h"
#include "move/lanes.h"

namespace ballast::move {

// The heart of a move. After each round the target holds exactly the source's rows at one
// snapshot, within the slice and what has been copied so far; only tables that are `unsure` may
// differ. Lasts for one attempt: after any failure, make a new one.
//
// A round fails with Restart if a table changed or capture lost rows.
class Rounds {
 public:
  // Picks up from what the target has recorded, going on with `capture` if it can. Fails with
  // Abandon if a table changed in a way that a move cannot follow.
  Rounds(Job& job, std::unique_ptr<Capture>& capture);

  [[nodiscard]] Job& job() { return job_; }
  [[nodiscard]] const std::vector<MovingTable>& tables() const { return tables_; }
  [[nodiscard]] const ConstraintProbes& constraints() const { return constraints_; }
  [[nodiscard]] Follower& follower() { return follower_; }
  [[nodiscard]] bool all_copied() const;
  [[nodiscard]] bool lanes_failed() const { return lanes_.failed(); }

  // One round; then `inspect`, if given, while its snapshot is open and the target stands still.
  void run(const std::function<void(Lane&)>& inspect = {});
  // One round, then chunks under its snapshot for up to `time`. While the move is held, it first
  // waits, and goes on running rounds.
  void run_lanes(const Lanes::Step& step, Seconds time = Seconds(5));
  void wait_while_held();

  // Loads what the target's session needs for the last round, so that the pause does not.
  void rehearse_last();
  // The round of a cutover: records `seal` with it, durably, and calls `then` before the source's
  // tables are unlocked. Every wait ends by `deadline`.
  void run_last(const std::string& seal, Clock::time_point deadline,
                const std::function<void()>& then);

  // While `into` is set, rounds only delete the changed rows of unsure tables, and hand them to it.
  // Stale rows could clash with them.
  void withhold(std::function<void(std::size_t table, const IdentitySet&)> into) {
    withheld_ = std::move(into);
  }
  // Makes the next round copy these rows again.
  void mark(std::size_t table, const IdentitySet& rows);
  void report_volume();

  // Copies the batch's rows from the lane's source to its target, as far as they are copied so far.
  pg::Volume refetch(Lane& lane, std::size_t index, const Batch& batch) const;

 private:
  Rounds(Job& job, std::unique_ptr<Capture>& capture, Attachment attachment);
  std::string open_snapshot(bool exported);
  std::string apply();
  [[noreturn]] void give_up_on(const std::set<std::size_t>& lost);
  void applied();
  void close_snapshot();

  Job& job_;
  std::unique_ptr<Capture>& capture_;
  Follower follower_;
  std::vector<MovingTable> tables_;
  ConstraintProbes constraints_;
  Lane main_;
  Lanes lanes_;
  std::string lock_sql_;
  std::function<void(std::size_t, const IdentitySet&)> withheld_;
};

// For statements that look up many rows by identity: the planner cannot know how few they are.
inline constexpr const char* prefer_index_sql =
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = "
    "off;";

}  // namespace ballast::move
