#include "move/job.h"

#include <fmt/core.h>

#include "catalog/catalog.h"
#include "move/meter.h"
#include "move/names.h"
#include "move/settings.h"
#include "os/fault.h"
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
  fleet_ = catalog::load_fleet(catalog());
  move_ = claim_.take(settings().duration(setting::claim_lease), wait_limit());
  set_waiting("");
  os::fault_point("claimed");
}

void Job::reload_move() { move_ = catalog::load_move(catalog(), move_.id); }

const Shard& Job::shard(Side side) const {
  return fleet_.shard(side == Side::source ? move_.from : move_.to);
}

shard::Transfer Job::transfer(Side side) const {
  const bool outbound = side == Side::source;
  return {move_.id, claim_.number(), outbound, outbound ? move_.to : move_.from, move_.slice};
}

Seconds Job::wait_limit() const { return settings().duration(setting::wait_limit); }

pg::Connection Job::open_session(Side side, bool replication) const {
  pg::Address address = shard::address(shard(side));
  address.application_name = session_prefix(fleet_.id, move_.id) + std::to_string(claim_.number());
  address.replication = replication;
  return pg::Connection(std::move(address));
}

Job::Session& Job::session(Side side) {
  std::optional<Session>& slot = side == Side::source ? source_ : target_;
  if (slot) return *slot;
  pg::Connection connection = open_session(side, false);
  shard::require_identity(connection, fleet_, shard(side).name);
  connection.execute(std::string(session_sql) + shard::mover_session_sql);
  connection.query(R"(
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid <> $3 AND CASE WHEN starts_with(application_name, $1)
                        THEN substr(application_name, length($1) + 1)::bigint < $2 END)",
                   {session_prefix(fleet_.id, move_.id), claim_.number(), kept_pid_});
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

void Job::start_throttle(const std::vector<Side>& sides) {
  Throttle::Scope scope{fleet_, catalog_url_, {}, capture_name(fleet_.id, move_.id)};
  for (const Side side : sides) scope.shards.push_back(shard(side).name);
  claim_.on_heartbeat({});
  throttle_ = std::make_unique<Throttle>(std::move(scope), rate_of(move_.max_rate));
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

void Job::set_waiting(const std::string& reason) {
  claim_.report([&](catalog::Progress& progress) { progress.waiting = waiting_ = reason; });
}

void Job::set_fraction(double fraction) {
  claim_.report([fraction](catalog::Progress& progress) { progress.fraction = fraction; });
}

}  // namespace ballast::move
