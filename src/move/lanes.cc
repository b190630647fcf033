#include "move/lanes.h"

#include <condition_variable>
#include <mutex>

#include "core/sql_text.h"
#include "move/settings.h"
#include "os/parallel.h"

namespace ballast::move {

pg::Connection& Lane::source() {
  if (!source_) source_ = job_.connect(Side::source);
  if (!snapshot_.empty()) {
    source_->execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT " +
                     sql::literal(std::exchange(snapshot_, {})));
  }
  return *source_;
}

pg::Connection& Lane::target() {
  if (!target_) target_ = job_.connect(Side::target);
  return *target_;
}

std::pair<pg::Result, pg::Result> Lane::ask_both(const std::string& source_sql,
                                                 const std::string& target_sql) {
  source().send(source_sql);
  pg::Result on_target = target().execute(target_sql);
  return {std::move(source().receive().back()), std::move(on_target)};
}

Lanes::Lanes(Job& job) : job_(job) {
  for (std::int64_t count = job.settings().count(setting::lanes); count > 0; --count) {
    lanes_.emplace_back(job);
  }
}

void Lanes::run(const std::string& snapshot, Seconds time, const Step& step) {
  const auto end = after(time);
  const int most = static_cast<int>(lanes_.size());
  std::mutex mutex;
  std::condition_variable ended;
  std::atomic<bool> over = false;
  const auto finish = [&] {
    const std::scoped_lock lock(mutex);
    over = true;
    ended.notify_all();
  };
  const auto work = [&](Lane& lane, int index) {
    while (!over) {
      job_.check();
      if (index >= job_.throttle().lanes(most)) {
        std::unique_lock lock(mutex);
        ended.wait_for(lock, Seconds(0.05), [&over] { return over.load(); });
      } else if (!job_.held().empty() || !step(lane)) {
        finish();
      } else {
        job_.note_progress();
        if (Clock::now() >= end) finish();
      }
    }
    if (lane.source_ && lane.source_->in_transaction()) lane.source_->execute("COMMIT");
  };
  os::in_parallel(
      lanes_.size(),
      [&](std::size_t index) {
        Lane& lane = lanes_[index];
        lane.snapshot_ = snapshot;
        try {
          work(lane, static_cast<int>(index));
        } catch (...) {
          // Closing frees its locks, which another lane may be waiting for.
          lane.source_.reset();
          lane.target_.reset();
          failed_ = true;
          finish();
          throw;
        }
      },
      lanes_.size());
}

}  // namespace ballast::move
