#include "shard/transfer.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/map.h"
#include "core/sql_text.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "shard/fence_state.h"
#include "shard/sessions.h"

namespace ballast::shard {
namespace {

// Otherwise a switch would plan its statements again in the pause, despite the rehearsal.
constexpr const char* reuse_plans_sql = "SET LOCAL plan_cache_mode = force_generic_plan;";

std::string switch_sql(const Transfer& transfer, bool switched, std::int64_t version) {
  return fmt::format("SELECT ballast.switch({}, {}, '{}', {});", transfer.move, switched,
                     stamp_of_move(transfer.move), version);
}

std::string take_back_sql(const Transfer& transfer) {
  // That drops the pins which the switch made. If a key's range has changed hands meanwhile, only
  // its pin says where the key is.
  const std::string keep_pins = fmt::format(R"(
    UPDATE ballast.transfer SET new_pins = ARRAY(
      SELECT k FROM unnest(new_pins) k JOIN ballast.pin p ON p.key::text = k, ballast.shard s
      WHERE (ballast.position_of(p.key) <@ s.owned) = outbound)
    WHERE move = {} AND switched AND cardinality(new_pins) > 0;)",
                                            transfer.move);
  return check_claim_sql(transfer, "NULL") + keep_pins + switch_sql(transfer, false, 0);
}

void require_owned(pg::Connection& connection, const KeyFunction& function, const Slice& slice) {
  const pg::Result result = connection.query(
      fmt::format(R"(
    SELECT owned @> $1::int8multirange
      AND NOT EXISTS (SELECT FROM unnest($2::{0}[]) key WHERE NOT ballast.owns(key))
      AND NOT EXISTS (SELECT FROM unnest(w[4:]::integer[]) way
                      WHERE ballast.holds(w[1]::{0}, w[2], w[3]::integer, way) IS NOT TRUE)
    FROM ballast.shard, CAST($3 AS text[]) w)",
                  sql_type(function.type)),
      {to_multirange(slice.ranges), sql::array(slice.keys), sql::array(to_fields(slice.ways))});
  if (result[0].boolean(0)) return;
  throw Error(ErrorKind::refused,
              fmt::format("{} does not own {}, although the map says so", connection.label(),
                          summarize(slice)),
              "It may be a standby that was promoted before it had everything.",
              R"(Run "ballast check".)");
}

// Salting changes no owner: the shard that had the whole key has every way of it.
void record_salt(pg::Connection& connection, const KeyFunction& function, const Ways& ways) {
  connection.query(fmt::format(R"(
    INSERT INTO ballast.salt AS x (key, column_name, ways, owned)
    SELECT $1::{0}, $2::text, $3::integer, ARRAY(SELECT generate_series(0, $3 - 1) WHERE ballast.owns($1))
    WHERE NOT EXISTS (SELECT FROM ballast.salt WHERE key = $1 AND (column_name, ways) = ($2, $3))
    ON CONFLICT (key) DO UPDATE SET (column_name, ways, owned) = ($2, $3, excluded.owned))",
                               sql_type(function.type)),
                   {ways.key, ways.column, ways.count});
}

// Says whether any switched move is still fenced.
bool unfence_switched(pg::Connection& connection, const KeyFunction& function) {
  pg::Transaction transaction(connection);
  const pg::Result retired = connection.execute(R"(
    UPDATE ballast.transfer t SET fenced = false WHERE fenced AND switched AND NOT shared AND NOT EXISTS (
      SELECT FROM pg_stat_activity a
      WHERE a.datname = current_database() AND a.pid <> pg_backend_pid()
        AND a.backend_type NOT IN ('autovacuum worker', 'walsender')
        AND age(a.backend_xmin) >= age(t.switch_xid::xid)))");
  if (retired.affected() > 0) rewrite_fence(connection, function);
  transaction.commit();
  return !connection
              .execute("SELECT FROM ballast.transfer WHERE fenced AND switched AND NOT shared")
              .empty();
}

void drop_unread_sequences(pg::Connection& connection, Seconds patience) {
  const pg::Result unread = connection.execute(R"(
    SELECT move FROM ballast.transfer
    WHERE outbound AND NOT fenced AND to_regclass('ballast.departure_' || move) IS NOT NULL)");
  if (unread.empty()) return;
  // A transaction that is already running may still use the fence as it was.
  wait_for_lockers(connection, {}, patience);
  for (const pg::Row row : unread) {
    connection.execute(fmt::format("DROP SEQUENCE IF EXISTS {0}, {0}_version",
                                   departure_sequence(row.integer(0))));
  }
}

}  // namespace

TransferState record_claim(pg::Connection& connection, const Transfer& transfer) {
  const pg::Result result = connection.query(
      R"(
    INSERT INTO ballast.transfer AS t (move, outbound, peer, ranges, keys, except_keys, claim, ways)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
    ON CONFLICT (move) DO UPDATE SET claim = $7
    WHERE t.claim <= $7 AND (t.outbound, t.peer, t.ranges, t.keys, t.ways) = ($2, $3, $4, $5, $8)
    RETURNING switched, fenced, seal)",
      {transfer.move, transfer.outbound, transfer.peer, to_multirange(transfer.slice.ranges),
       sql::array(transfer.slice.keys), sql::array(transfer.slice.except), transfer.claim,
       sql::array(to_fields(transfer.slice.ways))});
  if (result.empty()) {
    throw Error(ErrorKind::superseded, fmt::format("{} knows of a later claim on move {}",
                                                   connection.label(), transfer.move));
  }
  return {result[0].boolean(0), result[0].boolean(1), result[0].text(2)};
}

std::string check_claim_sql(const Transfer& transfer, const char* switched) {
  return fmt::format("SELECT ballast.check_claim({}, {}, {});", transfer.move, transfer.claim,
                     switched);
}

std::string check_unowned_sql(const Slice& slice) {
  return fmt::format("SELECT ballast.check_unowned('{}', {}, {}, {});", to_multirange(slice.ranges),
                     sql::literal(sql::array(slice.keys)), sql::literal(sql::array(slice.except)),
                     sql::literal(sql::array(to_fields(slice.ways))));
}

void arm(pg::Connection& connection, const KeyFunction& function, const Transfer& transfer) {
  pg::Transaction transaction(connection, "BEGIN;" + check_claim_sql(transfer, "false"));
  // Which keys stay behind is fixed only when the copy starts.
  connection.query("UPDATE ballast.transfer SET fenced = true, except_keys = $2 WHERE move = $1",
                   {transfer.move, sql::array(transfer.slice.except)});
  if (transfer.slice.ways) record_salt(connection, function, *transfer.slice.ways);
  if (transfer.outbound) {
    require_owned(connection, function, transfer.slice);
    connection.execute(
        fmt::format("CREATE SEQUENCE IF NOT EXISTS {0}_version;"
                    "CREATE SEQUENCE IF NOT EXISTS {0} MINVALUE 0; SELECT setval('{0}', 0)",
                    departure_sequence(transfer.move)));
  }
  if (transfer.outbound || transfer.slice.ways) rewrite_fence(connection, function);
  transaction.commit();
}

std::string release_sql(const Transfer& transfer, std::int64_t version, const std::string& seal,
                        const std::string& leaves) {
  return reuse_plans_sql + check_claim_sql(transfer, "false") +
         switch_sql(transfer, true, version) +
         fmt::format(
             "UPDATE ballast.transfer SET seal = {0}, leaves = {1} WHERE move = {2};"
             "SELECT setval('{3}_version', {4}), setval('{3}', "
             "pg_current_xact_id()::text::bigint);",
             sql::literal(seal), sql::literal(leaves), transfer.move,
             departure_sequence(transfer.move), version);
}

std::string written_since_switch_sql(std::int64_t move) {
  return fmt::format(
      "age(t.xmin) BETWEEN 0 AND (SELECT age(switch_xid::xid) FROM ballast.transfer WHERE move = "
      "{})",
      move);
}

std::string rehearse_switch_sql(const Transfer& transfer) {
  return "BEGIN;" + grant_sql(transfer, 0) + "ROLLBACK";
}

std::string grant_sql(const Transfer& transfer, std::int64_t version) {
  return reuse_plans_sql + check_claim_sql(transfer, "NULL") + switch_sql(transfer, true, version);
}

std::string reclaim_sql(const Transfer& transfer) {
  return take_back_sql(transfer) +
         fmt::format("SELECT setval(to_regclass('{}'), 0);", departure_sequence(transfer.move));
}

std::string revoke_sql(const Transfer& transfer, std::int64_t version) {
  return take_back_sql(transfer) + fmt::format(R"(
    UPDATE ballast.shard SET version = least(version, {});
    DELETE FROM ballast.pin WHERE owner = '' AND key::text = ANY ({});)",
                                               version,
                                               sql::literal(sql::array(transfer.slice.except)));
}

void share(pg::Connection& connection, const KeyFunction& function, const Transfer& transfer,
           bool shared) {
  pg::Transaction transaction(connection, "BEGIN;" + check_claim_sql(transfer, "NULL"));
  connection.query("UPDATE ballast.transfer SET shared = $2 WHERE move = $1",
                   {transfer.move, shared});
  // Rows that have come back by another move are this shard's alone again.
  connection.execute(
      "UPDATE ballast.transfer t SET shared = false FROM ballast.shard s"
      " WHERE shared AND outbound AND switched AND t.ranges <@ s.owned AND NOT EXISTS"
      " (SELECT FROM unnest(t.keys) key WHERE NOT ballast.owns(key::" +
      sql_type(function.type) + "))");
  rewrite_fence(connection, function);
  transaction.commit();
}

void disarm(pg::Connection& connection, const KeyFunction& function, const Transfer& transfer) {
  pg::Transaction transaction(connection, "BEGIN;" + check_claim_sql(transfer, "false"));
  connection.query("UPDATE ballast.transfer SET fenced = false WHERE move = $1", {transfer.move});
  rewrite_fence(connection, function);
  transaction.commit();
}

void retire_fences(pg::Connection& connection, const KeyFunction& function, Seconds patience) {
  const auto deadline = after(patience);
  try {
    while (unfence_switched(connection, function) && Clock::now() < deadline) {
      os::sleep_for(patience / 10);
    }
    drop_unread_sequences(connection, patience);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::timed_out) throw;
    log::debug("{} keeps a spent fence for now: {}", connection.label(), error.what());
  }
}

}  // namespace ballast::shard
