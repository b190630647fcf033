#include "catalog/claim.h"

#include <fmt/core.h>
#include <unistd.h>

#include "catalog/catalog.h"
#include "core/sql_text.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "os/random.h"
#include "pg/durability.h"

namespace ballast::catalog {
namespace {

constexpr Seconds heartbeat_period(0.2);

std::string stage_list(const std::vector<Stage>& stages) {
  std::vector<std::string> names;
  names.reserve(stages.size());
  for (const Stage stage : stages) names.push_back(to_string(stage));
  return sql::literal(sql::array(names));
}

Error held_by(const Move& move) {
  return {ErrorKind::superseded, fmt::format("move {} is in the hands of {}", move.id, move.worker),
          "A claim is free at once if its worker dies, and after claim_lease if it falls silent.",
          R"(Follow it with "ballast status --watch".)"};
}

}  // namespace

Claim::Claim(std::string catalog_url, std::int64_t move)
    : link_(std::move(catalog_url)), move_(move), holder_(os::random_number()) {}

Claim::~Claim() {
  if (!heartbeat_.joinable()) return;
  heartbeat_.request_stop();
  heartbeat_.join();
  const os::Uninterruptible to_the_end;
  progress_.rows_per_s = progress_.bytes_per_s = 0;
  progress_.eta_s.reset();
  progress_.waiting.clear();
  lease_ = Seconds(0);
  try {
    if (heart_ && heart_->is_open()) heart_->set_deadline(after(Seconds(2)));
    beat();
  } catch (const Error& error) {
    log::debug("move {}: could not report its last progress: {}", move_, error.what());
  }
}

Move Claim::take(Seconds lease, Seconds standby_limit) {
  standby_limit_ = standby_limit;
  {
    const std::scoped_lock lock(heart_mutex_);
    lease_ = lease;
    heart();
  }
  pg::Transaction transaction = begin_locking_fleet(catalog());
  // The clock keeps numbers rising even if a catalog that failed over has forgotten some.
  const pg::Result taken =
      catalog().query(R"(
    UPDATE ballast.move SET holder = $2, worker = $3, has_turn = has_turn AND holder = $2,
      claim = greatest(claim + 1, (extract(epoch FROM clock_timestamp()) * 1000)::bigint),
      lease_until = clock_timestamp() + $4 * interval '1s'
    WHERE id = $1 AND (holder = $2 OR ($5 AND id NOT IN (SELECT move FROM ballast.live_claim)))
    RETURNING claim)",
                      {move_, holder_, fmt::format("{} (process {})", current_operator(), getpid()),
                       lease.count(), !heartbeat_.joinable()});
  Move move = load_move(catalog(), move_);
  if (taken.empty()) throw held_by(move);
  transaction.commit();
  number_ = taken[0].integer(0);
  {
    const std::scoped_lock lock(mutex_);
    orders_ = {move.paused, move.deferred, move.stage == Stage::aborting, move.max_rate};
    if (!heartbeat_.joinable()) progress_ = move.progress;
  }
  if (!heartbeat_.joinable()) {
    heartbeat_ = std::jthread([this](const std::stop_token& stop) { keep_beating(stop); });
  }
  pg::execute_durably(catalog(), "SELECT", 0, standby_limit_);
  return move;
}

void Claim::update_in(pg::Connection& session, const std::vector<Stage>& expected,
                      const std::string& assignments) {
  const pg::Result result = session.execute(
      fmt::format("UPDATE ballast.move SET {} WHERE id = {} AND claim = {} AND stage = ANY ({})",
                  assignments, move_, number_, stage_list(expected)));
  if (result.affected() != 1) explain_refusal();
}

void Claim::set_stage(Stage stage, const std::string& more_assignments) {
  std::vector<Stage> expected{stage};
  for (auto from = Stage::planned; from != Stage::aborted;
       from = static_cast<Stage>(static_cast<int>(from) + 1)) {
    if (may_follow(from, stage)) expected.push_back(from);
  }
  std::int64_t rows = 0;
  report([&rows](const Progress& progress) { rows = progress.rows_copied; });
  update(expected, fmt::format("stage = '{}', rows_copied = {}{}{}", to_string(stage), rows,
                               more_assignments.empty() ? "" : ", ", more_assignments));
  if (!catalog().in_transaction()) pg::execute_durably(catalog(), "SELECT", 0, standby_limit_);
}

void Claim::explain_refusal() {
  const Move move = load_move(catalog(), move_);
  if (catalog()
          .query("SELECT FROM ballast.move WHERE id = $1 AND holder = $2", {move_, holder_})
          .empty()) {
    throw held_by(move);
  }
  if (move.stage == Stage::aborting) {
    throw Abandon({ErrorKind::refused, fmt::format("move {} was aborted", move_)});
  }
  // A catalog that failed over can be a step behind. Taking the claim again starts from there.
  throw Error(ErrorKind::connection_lost,
              fmt::format("the catalog has move {} at stage {}", move_, to_string(move.stage)));
}

bool Claim::try_turn() {
  pg::Transaction transaction = begin_locking_fleet(catalog());
  const pg::Result result = catalog().query(R"(
    WITH convoy AS (SELECT m.* FROM ballast.move m JOIN ballast.move own USING (convoy)
                    WHERE own.id = $1 AND own.holder = $2
                      AND (m.id = $1 OR m.version IS NULL AND m.stage !~ '^abort'))
    UPDATE ballast.move SET has_turn = true WHERE id IN (SELECT id FROM convoy) AND NOT EXISTS (
      SELECT FROM convoy m, ballast.move other JOIN ballast.live_claim ON move = other.id
      WHERE other.has_turn AND other.convoy <> m.convoy
        AND (other.source = m.source OR other.target = m.target)))",
                                            {move_, holder_});
  // A turn outlives a lost claim, so two convoys may hold one, and would wait for each other.
  if (result.affected() == 0) end_turn();
  transaction.commit();
  return result.affected() > 0;
}

void Claim::end_turn() {
  catalog().query(
      "UPDATE ballast.move m SET has_turn = false FROM ballast.move own"
      " WHERE own.id = $1 AND own.holder = $2 AND m.convoy = own.convoy AND m.has_turn",
      {move_, holder_});
}

void Claim::check() const {
  os::throw_if_interrupted();
  const std::scoped_lock lock(mutex_);
  if (lost_) {
    throw Error(ErrorKind::superseded, fmt::format("another worker has taken over move {}", move_),
                "", R"(Follow it with "ballast status --watch".)");
  }
}

Orders Claim::orders() const {
  const std::scoped_lock lock(mutex_);
  return orders_;
}

void Claim::report(const std::function<void(Progress&)>& change) {
  const std::scoped_lock lock(mutex_);
  change(progress_);
}

void Claim::on_heartbeat(std::function<void(const Orders&, Progress&)> listener) {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
}

void Claim::record_error(const std::string& message) {
  const os::Uninterruptible to_the_end;
  try {
    catalog().query("UPDATE ballast.move SET error = $3 WHERE id = $1 AND holder = $2",
                    {move_, holder_, message});
  } catch (const Error& error) {
    log::debug("move {}: could not record its error: {}", move_, error.what());
  }
}

pg::Connection& Claim::heart() {
  if (!heart_ || !heart_->is_open()) {
    heart_.emplace(address(link_.url()));
    // Shared, since the server may not have noticed yet that the last session is gone.
    heart_->execute(
        fmt::format("SET synchronous_commit = off; SELECT pg_advisory_lock_shared({})", holder_));
  }
  return *heart_;
}

void Claim::beat() {
  Progress now;
  report([this, &now](Progress& progress) {
    if (listener_) listener_(orders_, progress);
    now = progress;
  });
  const std::scoped_lock heart_lock(heart_mutex_);
  const pg::Result result = heart().ask_again(
      R"(
    UPDATE ballast.move SET lease_until = clock_timestamp() + $3 * interval '1s',
      (rows_copied, bytes_copied, rows_repaired, fraction, rows_per_s, bytes_per_s, eta_s,
       lag_bytes, waiting) = ($4, $5, $6, $7, $8, $9, $10, $11, $12)
    WHERE id = $1 AND holder = $2 RETURNING paused, deferred, stage = 'aborting', max_rate)",
      {move_, holder_, lease_.count(), now.rows_copied, now.bytes_copied, now.rows_repaired,
       now.fraction, now.rows_per_s, now.bytes_per_s, now.eta_s, now.lag_bytes, now.waiting});
  const std::scoped_lock lock(mutex_);
  lost_ = result.empty();
  if (!lost_)
    orders_ = {result[0].boolean(0), result[0].boolean(1), result[0].boolean(2), result[0].text(3)};
}

void Claim::keep_beating(const std::stop_token& stop) {
  const os::Uninterruptible until_stopped;
  while (os::sleep_unless_stopped(stop, heartbeat_period)) {
    try {
      beat();
    } catch (const Error& error) {
      log::debug("move {}: missed a heartbeat: {}", move_, error.what());
    }
  }
}

}  // namespace ballast::catalog
