#pragma once

#include <memory>

#include "move/drive.h"
#include "move/rounds.h"

namespace ballast::move {

// The steps in which kinds of move differ. Each is safe to run again after any failure (I7). As
// they stand here, they take a slice from one shard to another.
class Course {
 public:
  virtual ~Course() = default;

  // At each attempt before the switch. Finishes or takes back a switch that was interrupted, and
  // leaves job.move() current.
  virtual void recover(Job& job);
  // While the move is `planned`, before any router hears of it.
  virtual void before_start(Job& /*job*/) {}
  // At each attempt, once the move has started and before its tables are looked at.
  virtual void prepare(Job& /*job*/) {}
  // Takes the move to its goal and returns true, if it is one that needs no rounds.
  virtual bool go_without_rounds(Job& /*job*/, Goal /*goal*/) { return false; }
  // At each attempt, between the copy and the proof.
  virtual void after_copy(Rounds& /*rounds*/) {}
  // From `ready` to `switched`, for this leg at least. Leaves job.move() current.
  virtual void switch_over(Rounds& rounds, Leg& leg);
  // From `switched`, until the move is no longer unfinished.
  virtual void complete(Job& job);
  // At `cleaning`, before the old rows are deleted.
  virtual void before_cleanup(Job& /*job*/) {}
  // From `aborting` to `aborted`.
  virtual void revert(Job& job);

  // Whether an attempt that met this error should start over, when no other move would.
  virtual bool outlasts(Job& /*job*/, const Error& /*error*/) { return false; }
  // A convoy has stopped, short of its switch or not.
  virtual void leave() {}
};

// One for all moves that travel together, which are in this many convoys.
[[nodiscard]] std::unique_ptr<Course> course_of(const catalog::Move& move, std::size_t convoys);

}  // namespace ballast::move
