#include "shard/fence_state.h"

#include <fmt/core.h>

#include "core/slice.h"
#include "core/sql_text.h"
#include "core/text.h"

namespace ballast::shard {
namespace {

// With more pins than this, the ranges that hold them are simply left unsettled.
constexpr std::size_t most_listed_pins = 64;

struct Fenced {
  std::int64_t move = 0;
  bool outbound = false;
  std::string peer;
  Slice slice;
};

KeySet keys_in(const pg::Row& row, int column) {
  const std::vector<std::string> keys = row.array(column);
  return {keys.begin(), keys.end()};
}

// The keys that are owned here and in no move, or a part of them: a key left out is only slower.
Slice settled_keys(pg::Connection& connection, const KeyFunction& function,
                   const std::vector<Fenced>& fenced) {
  const RangeSet owned =
      parse_multirange(connection.execute("SELECT owned FROM ballast.shard")[0].view(0));
  Slice settled{owned};
  KeySet moving;
  for (const Fenced& transfer : fenced) {
    settled.ranges = settled.ranges - transfer.slice.ranges;
    moving.insert(transfer.slice.keys.begin(), transfer.slice.keys.end());
  }
  settled.except = moving;
  std::size_t own_pins = 0;
  for (const pg::Row pin : connection.execute(fmt::format(
           "(SELECT key, false FROM ballast.pin, ballast.shard WHERE owner <> name LIMIT {0})"
           " UNION ALL (SELECT key, true FROM ballast.pin, ballast.shard WHERE owner = name LIMIT "
           "{0})",
           most_listed_pins + 1))) {
    if (!pin.boolean(1)) {
      settled.except.insert(pin.text(0));
    } else if (++own_pins <= most_listed_pins && !moving.contains(pin.view(0))) {
      settled.keys.insert(pin.text(0));
    }
  }
  if (settled.except.size() > most_listed_pins) {
    settled.ranges = {};
    settled.except.clear();
  }
  settled.ranges = settled.ranges & RangeSet(domain(function));
  return settled;
}

// PL/pgSQL keeps a body's plan for the session, but looks its names up on the caller's
// search_path. So the body only calls a SQL function, which is parsed now and inlined then.
std::string cached_function(const std::string& name, const std::string& argument_type,
                            const std::string& result_type, const std::string& expression) {
  return fmt::format(
      "CREATE OR REPLACE FUNCTION ballast.{0}_now(key {1}) RETURNS {2} STABLE RETURN {3};"
      "CREATE OR REPLACE FUNCTION ballast.{0}(key {1}) RETURNS {2} STABLE LANGUAGE plpgsql"
      " AS 'BEGIN RETURN ballast.{0}_now(key); END';"
      "GRANT EXECUTE ON FUNCTION ballast.{0}, ballast.{0}_now TO PUBLIC;",
      name, argument_type, result_type, expression);
}

}  // namespace

std::string departure_sequence(std::int64_t move) {
  return fmt::format("ballast.departure_{}", move);
}

void rewrite_fence(pg::Connection& connection, const KeyFunction& function) {
  // The row lock orders rewrites, and each reads the tables after it.
  connection.execute(
      "SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT FROM ballast.shard FOR UPDATE");
  std::vector<Fenced> fenced;
  for (const pg::Row row :
       connection.execute("SELECT move, outbound, peer, ranges, keys, except_keys"
                          " FROM ballast.transfer WHERE fenced ORDER BY move DESC")) {
    fenced.push_back({row.integer(0),
                      row.boolean(1),
                      row.text(2),
                      {parse_multirange(row.view(3)), keys_in(row, 4), keys_in(row, 5)}});
  }
  std::vector<std::string> departures;
  std::string destinations;
  for (const Fenced& transfer : fenced) {
    if (!transfer.outbound) continue;
    departures.push_back(fmt::format("CASE WHEN {} THEN {} END",
                                     slice_sql(function, transfer.slice, "key"), transfer.move));
    destinations += fmt::format(" WHEN {} THEN {}", transfer.move, sql::literal(transfer.peer));
  }
  const std::string key_type = sql_type(function.type);
  connection.execute(
      cached_function(
          "unsettled", key_type, "boolean",
          "NOT " + slice_sql(function, settled_keys(connection, function, fenced), "key")) +
      cached_function("departures", key_type, "bigint[]",
                      "array_remove(ARRAY[" + join(departures, ", ") + "]::bigint[], NULL)") +
      cached_function("destination", "bigint", "text",
                      "CASE key WHEN 0 THEN NULL" + destinations + " END"));
}

}  // namespace ballast::shard
