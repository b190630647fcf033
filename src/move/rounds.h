#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "move/capture.h"

namespace ballast::move {

// The round of a cutover.
struct LastRound {
  Legs legs;
  std::string seal;            // Recorded durably on each target, with the round.
  Clock::time_point deadline;  // Every wait ends by then.
};

// Work that lasts for many rounds, and must know what each of them changes.
class Witness {
 public:
  Witness() = default;
  virtual ~Witness() = default;
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;

  // The round has just locked its tables.
  virtual void round_opened() = 0;
  // The lane has the round's snapshot. It alone sees the changes on the targets yet.
  virtual void round_applied(Lane& lane, Changes& changes) = 0;
  // The last chance to run `join_snapshot`, which opens a transaction at the round's snapshot.
  virtual void round_ending(const std::string& join_snapshot) = 0;
};

// The heart of a move. After each round every target of a convoy holds exactly the source's rows
// at one snapshot, within its slice and what has been copied so far; only tables that are `unsure`
// may differ. Lasts for one attempt: after any failure or a last round, make a new one.
//
// A round fails with Restart if a table changed or capture lost rows.
class Rounds {
 public:
  // Picks up from what the targets have recorded, going on with `capture` if it can. Fails with
  // Abandon if a table changed in a way that a move cannot follow.
  Rounds(const Convoy& convoy, std::unique_ptr<Capture>& capture);
  Rounds(const Rounds&) = delete;
  Rounds& operator=(const Rounds&) = delete;

  // The first of the convoy. It speaks to the source for all.
  [[nodiscard]] Job& job() { return job_; }
  [[nodiscard]] const Legs& legs() const { return legs_; }
  // Reconciling has gone on past a new partition, which the legs' tables do not list.
  [[nodiscard]] bool leaves_outdated() const { return leaves_outdated_; }
  [[nodiscard]] bool lanes_failed() const { return lanes_.failed(); }

  // One round; then `inspect`, if given, while its snapshot is open and the targets stand still.
  void run(const std::function<void(Lane&)>& inspect = {});
  // One round, then chunks under its snapshot for up to round_time, or until changes pile up. While
  // the move is held, it first waits, and goes on running rounds. `prepare` comes after that, which
  // may take hours.
  void run_lanes(const Lanes::Step& step, const std::function<void()>& prepare = {});
  void wait_while_held();
  // It hears of every round but a last one, until it is replaced or null.
  void set_witness(Witness* witness) { witness_ = witness; }

  // Loads what the targets' sessions need for the last round, so that the pause does not.
  void rehearse_last(const Legs& legs);
  // Calls `then` before the source's tables are unlocked. If the main lane has a transaction open
  // on the source, that one serves, and must keep every writer out.
  void run_last(const LastRound& round, const std::function<void()>& then);
  [[nodiscard]] Lane& main_lane() { return main_; }

  // Makes the next round copy these rows again.
  void mark(std::size_t table, const IdentitySet& rows);

 private:
  void check() const;
  void follow(bool exported);
  std::string catch_up(const Legs& legs, bool exported, std::optional<std::string> marker = {});
  pg::Result open_snapshot(const Legs& legs, bool exported);
  [[noreturn]] void give_up_on(const std::set<std::size_t>& lost);
  void close_snapshot();

  Job& job_;
  std::unique_ptr<Capture>& capture_;
  std::vector<Leg> attached_;
  Legs legs_;
  std::vector<MovingTable> shared_;
  Lane main_;
  Lanes lanes_;
  Witness* witness_ = nullptr;
  std::string join_snapshot_;  // Only of use if that was exported.
  bool leaves_outdated_ = false;
};

// A table that is rewritten after a snapshot would look empty in it.
[[nodiscard]] std::string lock_sql(const std::vector<ShardedTable>& tables,
                                   const char* waiting = "");

// For statements that look up many rows by identity: the planner cannot know how few they are.
// Without hashing it sorts the identities, and so goes through the index in order.
inline constexpr const char* prefer_index_sql =
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;"
    "SET LOCAL enable_mergejoin = off; SET LOCAL enable_hashagg = off;";

}  // namespace ballast::move
