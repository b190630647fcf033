#include "move/course.h"

#include "move/cutover.h"
#include "move/dual/course.h"
#include "move/rebuild/course.h"
#include "move/rekey_course.h"
#include "move/settle.h"

namespace ballast::move {

void Course::recover(Job& job) {
  if (job.state(Side::source).switched) finish_interrupted_switch(job);
}

void Course::switch_over(Rounds& rounds, Leg& leg) { cut_over({{&rounds, {&leg}}}); }

void Course::complete(Job& job) { hand_over(job); }

void Course::revert(Job& job) { undo(job); }

std::unique_ptr<Course> course_of(const catalog::Move& move, std::size_t convoys) {
  if (move.kind == catalog::Kind::rekey) return rekey_course(convoys);
  if (move.kind == catalog::Kind::rebuild) return rebuild_course();
  if (move.method == catalog::Method::dual_write) return dual_write_course();
  return std::make_unique<Course>();
}

}  // namespace ballast::move
