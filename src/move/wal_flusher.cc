#include "move/wal_flusher.h"

#include <condition_variable>
#include <mutex>

#include "os/log.h"

namespace ballast::move {
namespace {

constexpr Seconds flusher_delay(0.1);  // Shorter work is not worth a session.
constexpr Seconds flush_gap(0.005);

// Locking a row makes the commit wait for the WAL, and leaves nothing behind.
constexpr const char* flush_sql =
    "PREPARE flush AS SELECT FROM ballast.probe WHERE purpose = 'flush'"
    " AND pg_current_wal_insert_lsn() - pg_current_wal_flush_lsn() > 512 * 1024"
    " FOR UPDATE SKIP LOCKED";

void keep_flushing(const std::stop_token& stop, const Job& job, Side side) {
  std::mutex unused;
  std::unique_lock lock(unused);
  std::condition_variable_any sleeper;
  const auto rest = [&](Seconds time) {
    return !sleeper.wait_for(lock, stop, time, [&stop] { return stop.stop_requested(); });
  };
  try {
    if (!rest(flusher_delay)) return;
    pg::Connection shard = job.connect(side);
    shard.execute(flush_sql);
    while (rest(flush_gap)) {
      shard.set_deadline(after(job.wait_limit()));
      shard.execute("EXECUTE flush");
    }
  } catch (const Error& error) {
    log::debug("move {}: stopped flushing: {}", job.move().id, error.what());
  }
}

}  // namespace

WalFlusher::WalFlusher(const Job& job, Side side) : thread_(keep_flushing, std::cref(job), side) {}

}  // namespace ballast::move
