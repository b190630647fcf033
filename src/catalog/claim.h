#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "catalog/link.h"
#include "catalog/moves.h"
#include "core/error.h"

namespace ballast::catalog {

// Thrown where a move cannot go on and must be undone, or where its abort has been requested.
class Abandon : public Error {
 public:
  explicit Abandon(const Error& cause) : Error(cause) {}
};

// What the operator wants of a running move.
struct Orders {
  bool paused = false;
  bool deferred = false;
  bool abort = false;
  std::string max_rate;
};

// One worker's right to act on one move (I4). A heartbeat on a thread of its own renews the lease,
// reports progress and fetches orders, and outlasts a restart of the catalog.
//
// Whatever writes to the catalog fails with `superseded` once another worker has taken over, and
// with Abandon where a requested abort forbids it. Only check(), orders(), report() and
// on_heartbeat() are for other threads.
class Claim {
 public:
  Claim(std::string catalog_url, std::int64_t move);
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  // Takes the claim, or takes it anew, under a higher number: shards that learn the number refuse
  // whatever was sent under an older one. Fails with `superseded`, naming the holder.
  Move take(Seconds lease, Seconds standby_limit);
  [[nodiscard]] std::int64_t number() const { return number_; }

  // The worker's own session, connected again if need be.
  pg::Connection& catalog() { return link_.session(); }

  // Sets columns of the move, if it is in one of the stages. Joins the caller's transaction.
  void update(const std::vector<Stage>& expected, const std::string& assignments) {
    update_in(catalog(), expected, assignments);
  }
  // The same, in another session's transaction.
  void update_in(pg::Connection& session, const std::vector<Stage>& expected,
                 const std::string& assignments);
  // Durably, and only along the stage table.
  void set_stage(Stage stage, const std::string& more_assignments = {});

  // A shard copies out once and in once at a time. Says whether it is now the turn of this move's
  // convoy.
  bool try_turn();
  void end_turn();

  // Throws if the claim is lost, or the process is interrupted.
  void check() const;
  [[nodiscard]] Orders orders() const;
  void report(const std::function<void(Progress&)>& change);
  // Lets `listener` act on the orders and complete the progress at each heartbeat.
  void on_heartbeat(std::function<void(const Orders&, Progress&)> listener);
  // Records why the move stopped, if the catalog can be reached.
  void record_error(const std::string& message);

 private:
  void beat();
  void keep_beating(const std::stop_token& stop);
  pg::Connection& heart();
  [[noreturn]] void explain_refusal();

  Link link_;
  const std::int64_t move_;
  const std::int64_t holder_;
  std::int64_t number_ = 0;
  Seconds standby_limit_{};

  std::mutex heart_mutex_;
  std::optional<pg::Connection> heart_;
  Seconds lease_{};

  mutable std::mutex mutex_;
  Progress progress_;
  Orders orders_;
  bool lost_ = false;
  std::function<void(const Orders&, Progress&)> listener_;
  std::jthread heartbeat_;
};

}  // namespace ballast::catalog
