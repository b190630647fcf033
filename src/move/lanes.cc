#include "move/lanes.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <ranges>
#include <thread>

#include "move/settings.h"
#include "os/parallel.h"
#include "pg/url.h"
#include "shard/lock_table.h"

namespace ballast::move {

namespace {

constexpr Seconds lane_stagger(0.03);

// A lane cannot have its tables, because DDL is waiting for the round to end.
struct TablesWanted : std::exception {};

// Lanes beyond a server's cores only queue for its locks. Its cores are known only if it is here.
std::int64_t lane_count(const Job& job) {
  const std::int64_t wanted = job.settings().count(setting::lanes);
  const std::string host = pg::parse_url(job.shard(Side::target).url)["host"];
  const bool here =
      host == "127.0.0.1" || host == "::1" || host == "localhost" || host.starts_with('/');
  if (!here || job.settings().values.contains(setting::lanes.name)) return wanted;
  return std::clamp<std::int64_t>(std::thread::hardware_concurrency(), 2, wanted);
}

bool blocks_anybody(pg::Connection& source) {
  return !source
              .execute(
                  "SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation' AND "
                  "pg_backend_pid() = ANY (pg_blocking_pids(pid))")
              .empty();
}

}  // namespace

void Lane::connect(const Job& job) {
  if (source_) return;
  on_both_sides([&](Side side) { on(job, side); });
}

pg::Connection& Lane::source() {
  if (!source_) source_ = job_.connect(Side::source);
  try {
    if (!join_snapshot_.empty()) source_->execute(std::exchange(join_snapshot_, {}));
  } catch (const Error& error) {
    if (error.sqlstate() == "55P03") throw TablesWanted();
    if (error.kind() != ErrorKind::database) throw;
    // The snapshot went with the session that exported it.
    throw Error(ErrorKind::connection_lost, error.what());
  }
  return *source_;
}

pg::Connection& Lane::target(const Job& job) {
  const auto found = targets_.find(&job);
  return found != targets_.end() ? found->second
                                 : targets_.emplace(&job, job.connect(Side::target)).first->second;
}

std::pair<pg::Result, pg::Result> Lane::ask_both(const Job& job, const std::string& source_sql,
                                                 const std::string& target_sql) {
  source().send(source_sql);
  pg::Result on_target = target(job).execute(target_sql);
  return {std::move(source().receive().back()), std::move(on_target)};
}

Lanes::Lanes(Job& job) : job_(job) {
  for (std::int64_t count = lane_count(job); count > 0; --count) {
    lanes_.emplace_back(job);
  }
}

void Lanes::fit_lock_tables(Job& job, const std::vector<MovingTable>& tables) {
  const double sides_on_a_shard = job.move().kind == catalog::Kind::rebuild ? 2 : 1;
  for (const Side side : {Side::source, Side::target}) {
    const std::vector described(
        std::from_range,
        tables | std::views::transform(side == Side::source ? &MovingTable::source
                                                            : &MovingTable::target));
    const double room =
        (shard::sessions_in_lock_table(job.control(side), described) / sides_on_a_shard) -
        shard::locking_sessions_beside_lanes;
    while (lanes_.size() > 1 && static_cast<double>(lanes_.size()) > room) lanes_.pop_back();
  }
}

bool Lanes::take_step(Lane& lane, const Step& step) {
  const Throttle::Shift shift(job_.throttle());
  try {
    if (!job_.held().empty() || !step(lane)) return false;
  } catch (const TablesWanted&) {
    return false;
  }
  job_.note_progress();
  // Waiting DDL has all of the application's statements queued behind it (I6).
  if (!lane.source_ || !lane.source_->in_transaction() || Clock::now() < lane.next_look_)
    return true;
  lane.next_look_ = after(Seconds(0.2));
  return !blocks_anybody(*lane.source_);
}

void Lanes::run(const std::string& join_snapshot, Seconds time, const Step& step) {
  const auto began = Clock::now();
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
      // Small work is over before a further lane is worth its connections.
      const bool early =
          !lane.source_ && lane.targets_.empty() && Clock::now() < began + lane_stagger * index;
      if (early || index >= job_.throttle().lanes(most)) {
        std::unique_lock lock(mutex);
        ended.wait_for(lock, early ? lane_stagger : Seconds(0.05), [&over] { return over.load(); });
      } else if (!take_step(lane, step) || Clock::now() >= end) {
        finish();
      }
    }
    if (lane.source_ && lane.source_->in_transaction()) lane.source_->execute("ROLLBACK");
  };
  os::in_parallel(
      lanes_.size(),
      [&](std::size_t index) {
        Lane& lane = lanes_[index];
        lane.join_snapshot_ = join_snapshot;
        try {
          work(lane, static_cast<int>(index));
        } catch (...) {
          // Closing frees its locks, which another lane may be waiting for.
          lane.source_.reset();
          lane.targets_.clear();
          failed_ = true;
          finish();
          throw;
        }
      },
      lanes_.size());
}

}  // namespace ballast::move
