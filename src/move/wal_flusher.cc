#include "move/wal_flusher.h"

#include "os/interrupt.h"
#include "os/log.h"

namespace ballast::move {
namespace {

constexpr Seconds flusher_delay(0.1);  // Shorter work is not worth a session.
constexpr Seconds flush_gap(0.005);

// Locking a row makes the commit wait for the WAL, and leaves nothing behind.
constexpr const char* flush_sql =
    "SELECT FROM ballast.probe WHERE purpose = 'flush'"
    " AND pg_current_wal_insert_lsn() - pg_current_wal_flush_lsn() > 512 * 1024"
    " FOR UPDATE SKIP LOCKED";

void keep_flushing(const std::stop_token& stop, const Job& job, Side side) {
  try {
    std::optional<pg::Connection> shard;
    for (Seconds gap = flusher_delay; os::sleep_unless_stopped(stop, gap);) {
      // Work that is held back commits in small steps anyway.
      gap = job.throttle().has_room() ? flush_gap : flusher_delay;
      if (gap != flush_gap) continue;
      if (!shard) shard = job.connect(side);
      shard->set_deadline(after(job.wait_limit()));
      shard->ask_again(flush_sql);
    }
  } catch (const Error& error) {
    log::debug("move {}: stopped flushing: {}", job.move().id, error.what());
  }
}

}  // namespace

WalFlusher::WalFlusher(const Job& job, Side side) : thread_(keep_flushing, std::cref(job), side) {}

}  // namespace ballast::move
