#include "move/rekey_course.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "move/cutover.h"
#include "move/settle.h"
#include "os/interrupt.h"

namespace ballast::move {
namespace {

constexpr Seconds between_rounds(0.1);

[[noreturn]] void give_up(Job& job) {
  job.reload_move();
  if (job.move().stage == Stage::aborting)
    throw catalog::Abandon({ErrorKind::refused, "the rekey was aborted"});
  throw Error(ErrorKind::refused, "another part of the rekey has stopped");
}

class RekeyCourse : public Course {
 public:
  explicit RekeyCourse(std::size_t convoys) : convoys_(convoys) {}

  // Other sources may not have given up their keys, so the only way is back.
  void recover(Job& job) override {
    if (job.state(Side::source).switched) take_back_switch(job);
  }

  // Follows its source until all convoys are ready. The last to stand still switches them all.
  void switch_over(Rounds& rounds, Leg& /*leg*/) override {
    std::unique_lock lock(mutex_);
    ++ready_;
    try {
      meet(rounds, lock);
    } catch (...) {
      if (!lock) lock.lock();
      --ready_;
      changed_.notify_all();
      throw;
    }
  }

  void revert(Job& job) override {
    catalog::request_abort(job.catalog(), job.move().id);
    Course::revert(job);
  }

  // The row in the way may be one that another convoy is about to delete, so each gets its turn.
  bool outlasts(Job& job, const Error& error) override {
    if (error.sqlstate() != "23505" && error.sqlstate() != "23P01") return false;
    {
      const std::scoped_lock lock(mutex_);
      if (broken_ || ++clashes_[job.move().convoy] > convoys_ + 1) return false;
    }
    job.claim().end_turn();
    os::sleep_for(between_rounds * 3);
    return true;
  }

  void leave() override {
    const std::scoped_lock lock(mutex_);
    broken_ = true;
    changed_.notify_all();
  }

 private:
  void meet(Rounds& rounds, std::unique_lock<std::mutex>& lock) {
    while (true) {
      standing_.push_back({&rounds, rounds.legs()});
      if (standing_.size() == convoys_) return switch_all(lock);
      const int before = switches_;
      const auto over = [&] { return switches_ != before; };
      changed_.wait_for(lock, between_rounds, over);
      changed_.wait(lock, [&] {
        return over() || (standing_.size() < convoys_ && (ready_ < convoys_ || broken_));
      });
      if (over() && switched_) return;
      if (over()) throw Restart("the switch failed");
      std::erase_if(standing_, [&rounds](const Party& party) { return party.rounds == &rounds; });
      const bool broken = broken_;
      lock.unlock();
      if (broken) give_up(rounds.job());
      rounds.run();
      lock.lock();
    }
  }

  void switch_all(std::unique_lock<std::mutex>& lock) {
    std::ranges::sort(standing_, {},
                      [](const Party& party) { return party.rounds->job().move().id; });
    lock.unlock();
    std::exception_ptr failure;
    try {
      cut_over(standing_);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    standing_.clear();
    switched_ = !failure;
    ++switches_;
    changed_.notify_all();
    if (failure) std::rethrow_exception(failure);
  }

  const std::size_t convoys_;
  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::size_t ready_ = 0;
  std::vector<Party> standing_;  // Their threads leave their rounds alone.
  int switches_ = 0;
  bool switched_ = false;
  bool broken_ = false;
  std::map<std::int64_t, std::size_t> clashes_;
};

}  // namespace

std::unique_ptr<Course> rekey_course(std::size_t convoys) {
  return std::make_unique<RekeyCourse>(convoys);
}

}  // namespace ballast::move
