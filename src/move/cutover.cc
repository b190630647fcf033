#include "move/cutover.h"

#include <fmt/core.h>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "catalog/maps.h"
#include "catalog/proofs.h"
#include "catalog/routers.h"
#include "core/sql_text.h"
#include "move/names.h"
#include "move/prove.h"
#include "move/settings.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "os/random.h"
#include "shard/fence_state.h"
#include "shard/fence_triggers.h"
#include "shard/preflight/checks.h"
#include "shard/sequences.h"
#include "shard/sessions.h"

namespace ballast::move {
namespace {

constexpr int tries_before_gate = 3;

// The new map version, written in a transaction that is still open: publishing it is one COMMIT.
class PendingMap {
 public:
  PendingMap(Job& job, const std::string& seal)
      : job_(job),
        current_(catalog::load_map_for(job.catalog(), job.move().slice.keys)),
        transaction_(job.catalog()) {
    const catalog::Move& move = job.move();
    if (catalog::lock_fleet(job.catalog()) != current_.version)
      current_ = catalog::load_map_for(job.catalog(), move.slice.keys);
    job.claim().update({Stage::copying, Stage::verifying, Stage::ready, Stage::switching},
                       fmt::format("stage = 'switched', version = {}, seal = {}, switched_at = "
                                   "clock_timestamp(), error = ''",
                                   version(), sql::literal(seal)));
    catalog::publish_map(
        job.catalog(), current_, after_move(current_, move.id, move.slice, move.from, move.to),
        fmt::format("move {}: {} from {} to {}{}{}", move.id, summarize(move.slice), move.from,
                    move.to, move.reason.empty() ? "" : ": ", move.reason));
    // The fleet stays locked for as long as a cutover may take, and no longer.
    job.catalog().execute(fmt::format(
        "SET LOCAL idle_in_transaction_session_timeout = {}",
        whole_milliseconds(job.settings().duration(setting::pause_limit) * 4 + Seconds(1))));
  }

  [[nodiscard]] std::int64_t version() const { return current_.version + 1; }

  void publish() {
    pg::execute_durably(job_.catalog(), "COMMIT", 0, job_.wait_limit());
    os::fault_point("map-published");
  }

 private:
  Job& job_;
  Map current_;
  pg::Transaction transaction_;
};

void wait_for_routers(Rounds& rounds) {
  Job& job = rounds.job();
  const auto deadline = after(job.wait_limit());
  while (const auto reason = catalog::holds_cutover(catalog::load_routers(job.catalog()),
                                                    job.settings(), job.move())) {
    if (Clock::now() >= deadline) {
      throw Error(
          ErrorKind::timed_out,
          fmt::format("move {} cannot switch yet: {}", job.move().id, *reason),
          "The copy is proved, and the source still serves the rows.",
          fmt::format("Start that router, then run \"ballast cutover {}\".", job.move().id));
    }
    job.set_waiting(*reason);
    rounds.run();
    os::sleep_for(Seconds(0.05));
  }
  job.set_waiting("");
}

// Each round is shorter than the last while the target is gaining on the source.
void close_the_gap(Rounds& rounds) {
  for (Seconds last = std::chrono::hours(1);;) {
    const auto start = Clock::now();
    rounds.run();
    const Seconds took = Clock::now() - start;
    if (took < Seconds(0.005) || took > last * 0.7) return;
    last = took;
  }
}

// Behind a hot row there is always a writer that holds the move's lock and waits for another that
// wants it. Taking the lock before any row breaks that chain.
void arm_gate(Job& job) {
  log::debug("move {}: making writers of its tables take its lock first", job.move().id);
  try {
    for (const ShardedTable& table : job.fleet().tables) {
      shard::alter_gently(
          job.control(Side::source), table.name,
          fmt::format("CREATE OR REPLACE TRIGGER {} BEFORE INSERT OR UPDATE OR DELETE ON {}"
                      " EXECUTE FUNCTION ballast.enter_gate({})",
                      gate_trigger(job.move().id), table.name.sql(), job.move().id),
          Seconds(1));
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::timed_out) throw;
  }
}

std::string source_leaves(const Rounds& rounds) {
  std::vector<std::string> oids;
  for (const MovingTable& table : rounds.tables()) {
    for (const shard::Leaf& leaf : table.source().leaves) oids.push_back(std::to_string(leaf.oid));
  }
  return sql::array(oids);
}

// Says whether the slice's writers were stopped, with room left in the sequences.
bool stop_writers(Job& job, pg::Connection& fence, Seconds patience, const std::string& headroom) {
  try {
    // If this worker stalls, the server ends the session and so frees the writers.
    const pg::Result room =
        fence.execute(fmt::format("SET LOCAL lock_timeout = {}; SET idle_session_timeout = {}; "
                                  "SELECT pg_advisory_lock({}, {}); SELECT {}",
                                  whole_milliseconds(patience),
                                  whole_milliseconds(job.settings().duration(setting::pause_limit)),
                                  shard::lock_class, job.move().id, headroom));
    if (room[0].boolean(0)) return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::timed_out) throw;
  }
  fence.execute("SET idle_session_timeout = 0; SELECT pg_advisory_unlock_all()");
  return false;
}

// One try. From the lock to its release, the slice's writers wait.
bool try_switch(Rounds& rounds, pg::Connection& fence, Seconds patience) {
  Job& job = rounds.job();
  const std::string headroom = shard::headroom_left_sql(
      shard::advance_sequences(job.fleet(), job.control(Side::source), job.control(Side::target)));
  // A standby that is behind shows now, while nobody waits.
  for (const Side side : {Side::source, Side::target}) {
    job.durably(side, side == Side::source ? fence : job.control(side),
                shard::rehearse_switch_sql(job.transfer(side)), job.wait_limit());
  }
  rounds.rehearse_last();
  const std::string leaves = source_leaves(rounds);
  const std::string seal = os::random_token();
  close_the_gap(rounds);

  const os::Uninterruptible to_the_end;
  PendingMap map(job, seal);
  const auto start = Clock::now();
  const auto deadline = after(job.settings().duration(setting::pause_limit));
  if (!stop_writers(job, fence, patience, headroom)) return false;
  os::fault_point("locked");
  try {
    rounds.run_last(seal, deadline, [&] {
      os::fault_point("sealed");
      job.set_ownerless(true);
      fence.set_deadline(after(job.settings().duration(setting::pause_limit) * 2));
      job.durably(Side::source, fence,
                  fmt::format("BEGIN; SET LOCAL statement_timeout = {};",
                              whole_milliseconds(job.settings().duration(setting::pause_limit))) +
                      shard::release_sql(job.transfer(Side::source), map.version(), seal, leaves) +
                      "COMMIT",
                  job.settings().duration(setting::pause_limit));
    });
  } catch (const Error& error) {
    fence.close();
    if (error.kind() != ErrorKind::timed_out || dynamic_cast<const Restart*>(&error) != nullptr)
      throw;
    throw Error(
        ErrorKind::connection_lost,
        fmt::format("the cutover ran past pause_limit: {}", error.what()), error.detail(),
        "If this keeps happening, see that both shards' standbys keep up, or raise pause_limit.");
  }
  os::fault_point("released");
  map.publish();
  job.control(Side::target)
      .execute("BEGIN;" + shard::grant_sql(job.transfer(Side::target), map.version()) + "COMMIT");
  job.set_ownerless(false);
  os::fault_point("granted");
  try {
    fence.execute("SELECT pg_advisory_unlock_all()");
  } catch (const Error& error) {
    log::debug("move {}: the lock had already gone: {}", job.move().id, error.what());
  }
  job.claim().update({Stage::switched}, fmt::format("pause_ms = {:.3f}",
                                                    Seconds(Clock::now() - start).count() * 1000));
  return true;
}

// A migration may have added a table since the move began, and its rows would be left behind.
void require_all_tables_listed(Job& job) {
  shard::checks::Site source(job.fleet(), job.control(Side::source));
  shard::checks::Findings findings;
  shard::checks::unlisted_tables(source, findings);
  std::erase_if(findings, [](const shard::Finding& finding) { return !finding.blocks; });
  shard::refuse_if_blocked("switch", findings);
}

void require_proof(Rounds& rounds) {
  Job& job = rounds.job();
  const auto proof = catalog::latest_proof(job.catalog(), job.move().id);
  if (!proof || !proof->holds() || proof->capture != rounds.follower().capture) {
    throw Restart("the catalog holds no current proof");
  }
}

}  // namespace

void cut_over(Rounds& rounds) {
  Job& job = rounds.job();
  rounds.wait_while_held();
  wait_for_routers(rounds);
  double_read_before_cutover(rounds);
  rounds.wait_while_held();
  require_proof(rounds);
  require_all_tables_listed(job);
  pg::Connection fence = job.connect(Side::source);
  job.enter(Stage::switching);

  const auto deadline = after(job.wait_limit());
  const Seconds most_patience = job.settings().duration(setting::pause_limit) / 2;
  Seconds patience = std::min(Seconds(0.025), most_patience);
  for (int tries = 1; !try_switch(rounds, fence, patience); ++tries) {
    const std::string writers =
        shard::describe_slice_writers(job.control(Side::source), job.move().id);
    if (Clock::now() >= deadline) {
      job.enter(Stage::ready);
      shard::drop_triggers(job.control(Side::source), gate_trigger(job.move().id), Seconds(1));
      throw Error(ErrorKind::timed_out,
                  fmt::format("could not fence {} on shard \"{}\": timed out after {}",
                              summarize(job.move().slice), job.move().from,
                              format_duration(job.wait_limit())),
                  fmt::format("{} Shard \"{}\" still serves it.", writers, job.move().from),
                  fmt::format("Wait for that transaction to end, then run \"ballast resume {}\".",
                              job.move().id));
    }
    job.set_waiting("writers of the slice. " + writers);
    if (tries == tries_before_gate) arm_gate(job);
    // Writers get several times as long as they were held up.
    os::sleep_for(patience * 4);
    patience = std::min(patience * 1.5, most_patience);
  }
  job.set_waiting("");
  job.reload_move();
}

void finish_interrupted_switch(Job& job) {
  // Nobody can write the slice now, so going back is better than waiting long.
  const Seconds patience = std::min(job.wait_limit(), Seconds(5));
  const std::string seal = job.state(Side::source).seal;
  job.set_ownerless(true);
  for (const auto deadline = after(patience);; os::sleep_for(Seconds(0.1))) {
    try {
      if (job.state(Side::target).seal != seal) {
        throw Error(ErrorKind::refused,
                    fmt::format("shard \"{}\" no longer holds the last round", job.move().to),
                    "Its timeline has changed.");
      }
      for (const Side side : {Side::source, Side::target}) {
        // A target that owns the slice shows that the map was published, by a catalog that forgot.
        if (!job.state(Side::target).switched)
          job.durably(side, job.control(side), "SELECT", patience);
      }
      break;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::interrupted || error.kind() == ErrorKind::superseded) throw;
      if (error.kind() != ErrorKind::connection_lost || Clock::now() >= deadline)
        throw catalog::Abandon(error);
      if (!job.control(Side::source).is_open()) throw;
    }
  }
  PendingMap(job, seal).publish();
  job.reload_move();
}

}  // namespace ballast::move
