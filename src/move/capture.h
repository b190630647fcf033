#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/snapshot.h"
#include "move/identity_set.h"
#include "move/leg.h"
#include "pg/durability.h"

namespace ballast::move {

// Tells a convoy which rows of the source have changed. It may outlive the attempt and the job that
// started it.
class Capture {
 public:
  virtual ~Capture() = default;

  // Starts to commit a marker on the job's own session on the source, and gives it to collect().
  virtual std::string send_marker(Job& /*job*/) { return {}; }
  // Adds to pending() every change that the snapshot sees, that committed before the marker was
  // sent, and that was not collected before. `reader` has that snapshot. Through a long backlog
  // it calls `meanwhile` whenever it has added a part.
  virtual void collect(Job& job, const std::string& marker, pg::Connection& reader,
                       const Snapshot& snapshot, const std::function<void()>& meanwhile) = 0;
  // Once pending() is applied, the target has all that committed before this position.
  [[nodiscard]] virtual pg::Lsn position() const = 0;
  // Lets the source forget what was collected, and gives the bytes that it still keeps for the
  // move. Call as the snapshot's last statement, with pending() applied durably.
  virtual std::int64_t confirm(pg::Connection& reader) = 0;

  // Lets the source forget the changes of these tables that the snapshot sees.
  virtual void forget(pg::Connection& /*reader*/, const std::set<std::size_t>& /*tables*/) {}

  // So much is waiting in memory that a round should come soon. For any thread.
  [[nodiscard]] virtual bool crowded() const { return false; }
  // Whether it can serve a further attempt, whose target has applied up to `applied`.
  [[nodiscard]] virtual bool follows_on(pg::Lsn applied) const = 0;
  // The server process that it holds open, or 0.
  [[nodiscard]] virtual int server_pid() const { return 0; }

  Changes& pending() { return pending_; }

 private:
  Changes pending_;
};

// Goes on with the slot or queue that an earlier worker left. Null if there is none, or if it
// does not reach back to `applied`.
std::unique_ptr<Capture> resume_capture(const Legs& legs, pg::Lsn applied);

// Starts afresh. Every change that a later snapshot does not see will be captured.
std::unique_ptr<Capture> start_capture(const Legs& legs);

// Removes the convoy's slot, publication and queue from the source, whichever exist.
void drop_capture(Job& job);

}  // namespace ballast::move
