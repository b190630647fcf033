#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "catalog/claim.h"
#include "move/cargo.h"
#include "move/throttle.h"
#include "pg/connection.h"
#include "shard/transfer.h"

namespace ballast::move {

// Thrown where the move's tables changed under it: it starts over from what is recorded.
class Restart : public Error {
 public:
  explicit Restart(const std::string& reason) : Error(ErrorKind::timed_out, reason) {}
};

// Thrown when the operator sets a running move aside.
class Deferred : public Error {
 public:
  explicit Deferred(std::int64_t move);
};

// What earlier attempts met when they read by pages, so that no way is tried for ever.
struct Setbacks {
  int scans_cut_short =
      0;  // Since one last got the move further. A convoy's first job counts them.
  std::set<std::size_t> made_equal;  // Tables that a scan has repaired, if only once.
  // Of the present comparison:
  int clashes = 0;                     // How often a stale row was in the way.
  std::set<std::size_t> beyond_pages;  // Tables that no scan could repair.
};

// One worker's hold on one move: its claim, its sessions on the two shards, and its pace.
class Job {
 public:
  Job(std::string catalog_url, std::int64_t move);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // Starts an attempt: takes the claim anew, and reads the fleet and the move afresh.
  void begin_attempt();
  // Closes its sessions on the shards, which frees whatever they hold.
  void end_attempt();
  void reload_move();

  [[nodiscard]] const Cargo& cargo() const { return cargo_; }
  [[nodiscard]] const Fleet& fleet(Side side = Side::source) const {
    return cargo_.end(side).fleet;
  }
  [[nodiscard]] const std::vector<ShardedTable>& tables(Side side = Side::source) const {
    return cargo_.end(side).tables;
  }
  [[nodiscard]] const Settings& settings() const { return fleet().settings; }
  [[nodiscard]] double chunk_bytes() const;
  [[nodiscard]] const catalog::Move& move() const { return move_; }
  [[nodiscard]] catalog::Claim& claim() { return claim_; }
  [[nodiscard]] pg::Connection& catalog() { return claim_.catalog(); }
  [[nodiscard]] const Shard& shard(Side side) const;
  [[nodiscard]] shard::Transfer transfer(Side side) const;
  [[nodiscard]] Seconds wait_limit() const;

  // The attempt's main session on a shard. The first call ends every session of an older claim,
  // except the one kept, and records the new claim there.
  pg::Connection& control(Side side);
  // What that first call found.
  const shard::TransferState& state(Side side);
  void keep_session(int pid) { kept_pid_ = pid; }
  // A further session, after control(). Safe from any thread.
  [[nodiscard]] pg::Connection connect(Side side, bool replication = false) const;

  // Opens a transaction in which the slice's rows may be changed on that side (I3, I4).
  [[nodiscard]] std::string begin_changes(Side side, const Slice& part) const;
  [[nodiscard]] std::string begin_changes(Side side) const {
    return begin_changes(side, cargo_.end(side).slice);
  }
  // As pg::execute_durably(), with that shard's standbys.
  std::vector<pg::Result> durably(Side side, pg::Connection& connection,
                                  const std::string& statements, Seconds limit) const;

  void enter(Stage stage, const std::string& more_assignments = {});
  // Throws if the worker must stop: the claim is lost, or the move is aborted or deferred.
  void check() const;

  // Paces work on these sides, until the attempt ends. The rest of its convoy shares that pace.
  void start_throttle(const std::vector<Side>& sides, const std::vector<Job*>& convoy = {});
  [[nodiscard]] Throttle& throttle() const { return *throttle_; }
  // Why no chunk may start now, or empty.
  [[nodiscard]] std::string held() const;
  // For work that has no changes to follow meanwhile.
  void wait_while_held();
  // For `status`, until it is set to empty.
  void set_waiting(const std::string& reason);
  void set_fraction(double fraction);

  // The source may have given the slice up, and the target does not have it yet.
  void set_ownerless(bool ownerless) { ownerless_ = ownerless; }
  [[nodiscard]] bool ownerless() const { return ownerless_; }

  // Counts chunks, so that a move that still gets somewhere is not given up on.
  void note_progress() { ++progress_; }
  [[nodiscard]] std::int64_t progress() const { return progress_; }

  [[nodiscard]] Setbacks& setbacks() { return setbacks_; }

 private:
  struct Session {
    pg::Connection connection;
    shard::TransferState state;
  };
  Session& session(Side side);
  void follow(std::shared_ptr<Throttle> throttle);
  [[nodiscard]] pg::Connection open_session(Side side, bool replication) const;

  std::string catalog_url_;
  Cargo cargo_;
  catalog::Move move_;
  std::shared_ptr<Throttle> throttle_;
  std::string waiting_;
  catalog::Claim claim_;
  std::optional<Session> source_;
  std::optional<Session> target_;
  int kept_pid_ = 0;
  Setbacks setbacks_;
  bool ownerless_ = false;
  std::atomic<std::int64_t> progress_ = 0;
};

// The moves that share one scan of their source, oldest first. Most moves travel alone.
using Convoy = std::vector<std::unique_ptr<Job>>;

}  // namespace ballast::move
