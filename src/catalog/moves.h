#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/slice.h"
#include "core/stage.h"
#include "core/units.h"
#include "pg/connection.h"

namespace ballast::catalog {

enum class Kind : std::uint8_t {
  slice,    // Some keys go to another shard.
  rekey,    // The rows of one old shard that the new key gives to one new shard.
  rebuild,  // A table is copied into a twin on its own shard.
};

enum class Method : std::uint8_t {
  online,
  offline,     // The slice refuses writes from the start.
  dual_write,  // The application writes to both shards.
};

[[nodiscard]] std::string to_string(Kind kind);
[[nodiscard]] std::string to_string(Method method);

struct MoveRequest {
  std::string from;
  std::string to;
  Slice slice;
  std::string reason;
  std::string plan;  // The id of the plan that it belongs to, or empty.
  std::int64_t estimated_bytes = 0;
  std::string max_rate;  // Empty: the fleet's setting.
  std::optional<std::int64_t> undoes;
  Kind kind = Kind::slice;
  Method method = Method::online;
  std::string details;        // What only that kind or method needs to know.
  bool accepts_loss = false;  // Of old rows on the target that may exist nowhere else. Not stored.

  // Only a plan's estimate comes from stats that are known to be fresh.
  [[nodiscard]] std::optional<double> planned_bytes() const {
    return plan.empty() || kind != Kind::slice ? std::nullopt
                                               : std::optional<double>(estimated_bytes);
  }
};

// What a worker reports at each heartbeat.
struct Progress {
  std::int64_t rows_copied = 0;
  std::int64_t bytes_copied = 0;
  std::int64_t rows_repaired = 0;
  double fraction = 0;  // Of the current stage.
  double rows_per_s = 0;
  double bytes_per_s = 0;
  std::optional<double> eta_s;  // Of the current stage.
  std::int64_t lag_bytes = 0;   // WAL that the source keeps for this move.
  std::string waiting;          // What holds the move back, if anything.
};

struct Move : MoveRequest {
  std::int64_t id = 0;
  Stage stage = Stage::planned;
  bool paused = false;
  bool deferred = false;  // Left out when a plan runs, until it is named.
  bool live = false;      // A worker holds its claim now.
  std::string worker;
  Progress progress;
  std::string error;  // Why it last stopped.
  std::int64_t base_version = 0;
  std::int64_t notice = 0;
  std::string seal;
  std::int64_t version = 0;  // The map version that it published.
  bool handed_over = false;
  std::optional<double> pause_ms;
  Seconds running_for{};  // From the start of the copy to the switch, or to now.
  Seconds since_switch{};
  Seconds since_created{};
  bool has_turn = false;    // Its worker is copying out of the source and into the target.
  bool held = false;        // Only the operator may take it past `ready`.
  std::int64_t convoy = 0;  // The first of the moves that share one scan of the source.
  Seconds since_finished{};

  // What it carries, for people.
  [[nodiscard]] std::string summary() const {
    return kind == Kind::slice ? summarize(slice) : reason;
  }
  // One worker drives both, and an order to pause, defer or hold one is for both.
  [[nodiscard]] bool travels_with(const Move& other) const {
    return convoy == other.convoy || (kind == Kind::rekey && plan == other.plan);
  }

  // A worker still has to bring it to a switch, or undo it.
  [[nodiscard]] bool unfinished() const {
    return published(stage) ? !handed_over : stage != Stage::aborted;
  }
  // Its slice may have no owner, so nothing holds it up.
  [[nodiscard]] bool urgent() const { return unfinished() && stage >= Stage::switching; }
};

// Records a move at `planned`. Call under lock_fleet(), having checked it against the map.
std::int64_t create_move(pg::Connection& catalog, const MoveRequest& request,
                         std::optional<std::int64_t> convoy = std::nullopt);

// Oldest first.
[[nodiscard]] std::vector<Move> load_moves(pg::Connection& catalog);
// Those that are neither done nor aborted.
[[nodiscard]] std::vector<Move> load_open_moves(pg::Connection& catalog);
// Fails with `invalid`.
[[nodiscard]] Move load_move(pg::Connection& catalog, std::int64_t id);

// These need no claim, and reach a running worker at its next heartbeat.
void set_paused(pg::Connection& catalog, std::int64_t id, bool paused);
void set_deferred(pg::Connection& catalog, std::int64_t id, bool deferred);
void set_held(pg::Connection& catalog, std::int64_t id, bool held);
void set_max_rate(pg::Connection& catalog, std::int64_t id, const std::string& rate);
// Commits `aborting` unless the map has named the target, and says whether it did. A rekey is
// aborted as a whole.
bool request_abort(pg::Connection& catalog, std::int64_t id);
// For when an abort has had its chance. Fails with `refused` if the move switched instead.
void require_aborted(pg::Connection& catalog, std::int64_t id);

// The part of a switched move's slice whose old rows are still its to delete: later moves may have
// brought some of it back to the source.
[[nodiscard]] Slice left_on_source(const Move& move, const std::vector<Move>& all,
                                   const Locator& locate);

}  // namespace ballast::catalog
