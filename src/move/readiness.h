#pragma once

#include "move/course.h"
#include "move/drive.h"

namespace ballast::move {

// Brings a convoy to `ready`: copied, and with a current proof on record. It remembers what it has
// done, so that a further attempt does not repair or prove anew.
class Readiness {
 public:
  Readiness(Course& course, Goal goal) : course_(course), goal_(goal) {}

  // Fails with `mismatch` if the move's proof shows a difference and the goal is not to look again.
  void require_unblocked(Job& job) const;
  // Only the `wanted` moves are ever repaired.
  void reach(Rounds& rounds, const std::set<std::int64_t>& wanted);

 private:
  void copy(Rounds& rounds);
  void verify(Rounds& rounds);

  Course& course_;
  Goal goal_;
  bool proved_ = false;  // This worker has begun a proof of its own.
};

}  // namespace ballast::move
