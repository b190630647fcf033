#include "move/job.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "move/meter.h"
#include "move/names.h"
#include "move/settings.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "pg/durability.h"
#include "shard/fence_state.h"
#include "shard/shard.h"

namespace ballast::move {
namespace {

// The lanes are the parallelism, and the server ends what a frozen worker leaves open (I6).
constexpr const char* session_sql =
    "SET work_mem = '32MB'; SET max_parallel_workers_per_gather = 0; SET synchronize_seqscans = "
    "off;"
    "SET idle_in_transaction_session_timeout = '30min'; SET tcp_user_timeout = '30min';";

Rate rate_of(const std::string& text) { return text.empty() ? Rate{} : parse_rate(text); }

}  // namespace

Deferred::Deferred(std::int64_t move)
    : Error(ErrorKind::refused, fmt::format("move {} is deferred", move), "",
            fmt::format("Run \"ballast resume {}\" to go on with it.", move)) {}

Job::Job(std::string catalog_url, std::int64_t move)
    : catalog_url_(std::move(catalog_url)), claim_(catalog_url_, move) {}

Job::~Job() { claim_.on_heartbeat({}); }

void Job::end_attempt() {
  claim_.on_heartbeat({});
  throttle_.reset();
  source_.reset();
  target_.reset();
}

void Job::begin_attempt() {
  end_attempt();
  cargo_.source.fleet = catalog::load_fleet(catalog());
  move_ = claim_.take(settings().duration(setting::claim_lease), wait_limit());
  cargo_ = load_cargo(catalog(), move_);
  set_waiting("");
  os::fault_point("claimed");
}

void Job::reload_move() {
  move_ = catalog::load_move(catalog(), move_.id);
  // The start of the copy fixes which keys stay behind.
  if (move_.slice != cargo_.source.slice) cargo_ = load_cargo(catalog(), move_);
}

const Shard& Job::shard(Side side) const { return fleet(side).shard(cargo_.end(side).shard); }

shard::Transfer Job::transfer(Side side) const {
  // A rebuild has one record for both sides, and a rekey no single peer.
  const bool outbound = side == Side::source && move_.kind != catalog::Kind::rebuild;
  const std::string& peer = outbound ? move_.to : move_.from;
  return {move_.id, claim_.number(), outbound, move_.kind == catalog::Kind::slice ? peer : "",
          cargo_.end(side).switched};
}

Seconds Job::wait_limit() const { return settings().duration(setting::wait_limit); }

pg::Connection Job::open_session(Side side, bool replication) const {
  pg::Address address = shard::address(shard(side));
  address.application_name = session_prefix(fleet().id, move_.id) + std::to_string(claim_.number());
  address.replication = replication;
  return pg::Connection(std::move(address));
}

Job::Session& Job::session(Side side) {
  std::optional<Session>& slot = side == Side::source ? source_ : target_;
  if (slot) return *slot;
  pg::Connection connection = open_session(side, false);
  shard::require_identity(connection, fleet(side), shard(side).name);
  connection.execute(std::string(session_sql) + shard::mover_session_sql);
  // The reader of the slot may still serve the rest of a convoy.
  connection.query(R"(
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid <> $3 AND ($4 OR backend_type <> 'walsender') AND CASE WHEN starts_with(application_name, $1)
                        THEN substr(application_name, length($1) + 1)::bigint < $2 END)",
                   {session_prefix(fleet().id, move_.id), claim_.number(), kept_pid_,
                    before_switch(move_.stage)});
  shard::TransferState state = shard::record_claim(connection, transfer(side));
  return slot.emplace(Session{std::move(connection), std::move(state)});
}

pg::Connection& Job::control(Side side) { return session(side).connection; }

const shard::TransferState& Job::state(Side side) { return session(side).state; }

pg::Connection Job::connect(Side side, bool replication) const {
  pg::Connection connection = open_session(side, replication);
  // From here on a successor ends this session, so it never acts on a claim that is gone.
  connection.execute(std::string(session_sql) + shard::mover_session_sql +
                     shard::check_claim_sql(transfer(side), "NULL"));
  return connection;
}

std::string Job::begin_changes(Side side, const Slice& part) const {
  return "BEGIN;" +
         shard::check_claim_sql(transfer(side), side == Side::source ? "true" : "false") +
         shard::check_unowned_sql(part);
}

std::vector<pg::Result> Job::durably(Side side, pg::Connection& connection,
                                     const std::string& statements, Seconds limit) const {
  return pg::execute_durably(connection, statements, shard(side).standbys, limit);
}

void Job::enter(Stage stage, const std::string& more_assignments) {
  if (move_.stage == stage && more_assignments.empty()) return;
  const int fraction = stage == Stage::copying || stage == Stage::verifying ? 0 : 1;
  set_fraction(fraction);
  claim_.set_stage(stage, fmt::format("fraction = {}{}{}", fraction,
                                      more_assignments.empty() ? "" : ", ", more_assignments));
  move_.stage = stage;
  log::debug("move {}: {}", move_.id, to_string(stage));
  os::fault_point(to_string(stage));
}

void Job::check() const {
  claim_.check();
  if (!before_switch(move_.stage)) return;
  const catalog::Orders orders = claim_.orders();
  if (orders.abort) {
    throw catalog::Abandon({ErrorKind::refused, fmt::format("move {} was aborted", move_.id)});
  }
  if (orders.deferred) throw Deferred(move_.id);
}

void Job::start_throttle(const std::vector<Side>& sides, const std::vector<Job*>& convoy) {
  Throttle::Scope scope{fleet(), catalog_url_, {}, capture_name(fleet().id, move_.convoy)};
  for (const Side side : sides) scope.shards.push_back(shard(side));
  for (const Job* const other : convoy) {
    if (other != this) scope.shards.push_back(other->shard(Side::target));
  }
  scope.all_in_fleet = move_.kind != catalog::Kind::rekey;
  follow(std::make_shared<Throttle>(std::move(scope), rate_of(move_.max_rate)));
  for (Job* const other : convoy) other->follow(throttle_);
}

void Job::follow(std::shared_ptr<Throttle> throttle) {
  claim_.on_heartbeat({});
  throttle_ = std::move(throttle);
  claim_.on_heartbeat([this, rate = move_.max_rate, meter = Meter()](
                          const catalog::Orders& orders, catalog::Progress& progress) mutable {
    if (orders.max_rate != rate) throttle_->set_cap(rate_of(orders.max_rate));
    rate = orders.max_rate;
    meter.observe(Clock::now(), progress);
    progress.waiting = waiting_.empty() ? throttle_->reason() : waiting_;
  });
}

std::string Job::held() const {
  if (claim_.orders().paused) return "paused";
  // Undoing does not wait for a window.
  if (move_.stage == Stage::aborting) return "";
  return throttle_ ? throttle_->halt() : "";
}

void Job::wait_while_held() {
  for (check(); !held().empty(); check()) {
    set_waiting(held());
    os::sleep_for(Seconds(0.1));
  }
  set_waiting("");
}

void Job::set_waiting(const std::string& reason) {
  claim_.report([&](catalog::Progress& progress) { progress.waiting = waiting_ = reason; });
}

void Job::set_fraction(double fraction) {
  claim_.report(
      [fraction](catalog::Progress& progress) { progress.fraction = std::max(fraction, 0.0); });
}

double Job::chunk_bytes() const {
  return static_cast<double>(settings().bytes(setting::chunk_size));
}

}  // namespace ballast::move
