#include "shard/fence_state.h"

#include <fmt/format.h>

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
  bool shared = false;
};

// What the fence is made from.
struct FenceFacts {
  std::vector<Fenced> fenced;
  // A key whose ways are all here, or all elsewhere, is like any other once no move has it.
  KeySet salted;
  RangeSet owned;
  pg::Result pins;  // Some of them: the key, and whether it is owned here.
};

// The row lock orders rewrites, and each reads the tables after it.
FenceFacts lock_and_read(pg::Connection& connection) {
  std::vector<pg::Result> results = connection.execute_all(fmt::format(R"(
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SELECT owned FROM ballast.shard FOR UPDATE;
    SELECT move, outbound, peer, ranges, keys, except_keys, ways, shared
      FROM ballast.transfer WHERE fenced OR shared ORDER BY move DESC;
    SELECT key FROM ballast.salt x WHERE cardinality(owned) NOT IN (0, ways)
      OR EXISTS (SELECT FROM ballast.transfer t WHERE t.fenced AND t.ways[1] = x.key::text);
    (SELECT key, false FROM ballast.pin, ballast.shard WHERE owner <> name LIMIT {0})
      UNION ALL (SELECT key, true FROM ballast.pin, ballast.shard WHERE owner = name LIMIT {0}))",
                                                                       most_listed_pins + 1));
  std::vector<Fenced> fenced;
  for (const pg::Row row : results[2]) {
    fenced.push_back({row.integer(0),
                      row.boolean(1),
                      row.text(2),
                      {parse_multirange(row.view(3)), to_key_set(row.array(4)),
                       to_key_set(row.array(5)), parse_ways(row.array(6))},
                      row.boolean(7)});
  }
  return {std::move(fenced), to_key_set(results[3].column(0)),
          parse_multirange(results[1][0].view(0)), std::move(results[4])};
}

// The keys that are owned here and in no move, or a part of them: a key left out is only slower.
Slice settled_keys(const KeyFunction& function, const FenceFacts& facts) {
  Slice settled{facts.owned};
  KeySet moving = facts.salted;
  for (const Fenced& transfer : facts.fenced) {
    settled.ranges = settled.ranges - transfer.slice.ranges;
    moving.insert(transfer.slice.keys.begin(), transfer.slice.keys.end());
  }
  settled.except = moving;
  std::size_t own_pins = 0;
  for (const pg::Row pin : facts.pins) {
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
std::string cached_function(const std::string& name, const std::string& parameters,
                            const std::string& result_type, const std::string& expression) {
  std::vector<std::string> arguments;
  for (const std::string& parameter : split(parameters, ','))
    arguments.push_back(split(trim(parameter), ' ').front());
  return fmt::format(
      "CREATE OR REPLACE FUNCTION ballast.{0}_now({1}) RETURNS {2} STABLE RETURN {3};"
      "CREATE OR REPLACE FUNCTION ballast.{0}({1}) RETURNS {2} STABLE LANGUAGE plpgsql"
      " AS 'BEGIN RETURN ballast.{0}_now({4}); END';"
      "GRANT EXECUTE ON FUNCTION ballast.{0}, ballast.{0}_now TO PUBLIC;",
      name, parameters, result_type, expression, join(arguments, ", "));
}

// A caller that names no way, or one of an older salting, may mean any of the key's rows.
std::string departs_sql(const KeyFunction& function, const Slice& slice) {
  if (!slice.ways) return slice_sql(function, slice, "key");
  const Ways& ways = *slice.ways;
  return fmt::format(
      "{} AND ((column_name, ways) IS DISTINCT FROM ({}, {}) OR way IN ({}) IS NOT FALSE)",
      slice_sql(function, {{}, {ways.key}}, "key"), sql::literal(ways.column), ways.count,
      fmt::join(ways.chosen, ", "));
}

}  // namespace

std::string departure_sequence(std::int64_t move) {
  return fmt::format("ballast.departure_{}", move);
}

void rewrite_fence(pg::Connection& connection, const KeyFunction& function) {
  const FenceFacts facts = lock_and_read(connection);
  std::vector<std::string> departures;
  std::string destinations;
  std::string shared = "false";
  for (const Fenced& transfer : facts.fenced) {
    if (transfer.shared) shared += " OR " + slice_sql(function, transfer.slice, "key");
    if (!transfer.outbound) continue;
    departures.push_back(fmt::format("CASE WHEN {} THEN {} END",
                                     departs_sql(function, transfer.slice), transfer.move));
    destinations += fmt::format(" WHEN {} THEN {}", transfer.move, sql::literal(transfer.peer));
  }
  const std::string key = "key " + sql_type(function.type);
  connection.execute(
      cached_function("unsettled", key, "boolean",
                      "NOT " + slice_sql(function, settled_keys(function, facts), "key")) +
      cached_function("update_unsettled", fmt::format("old_{0}, new_{0}", key), "boolean",
                      fmt::format("(ballast.unsettled_now(old_key) OR new_key IS DISTINCT FROM "
                                  "old_key AND ballast.unsettled(new_key)) AND {}",
                                  not_a_mover_sql)) +
      cached_function("shared", key, "boolean", shared) +
      cached_function("salted", key, "boolean", slice_sql(function, {{}, facts.salted}, "key")) +
      cached_function("departures", key + ", column_name text, ways integer, way integer",
                      "bigint[]",
                      "array_remove(ARRAY[" + join(departures, ", ") + "]::bigint[], NULL)") +
      cached_function("destination", "move bigint", "text",
                      "CASE move WHEN 0 THEN NULL" + destinations + " END"));
}

}  // namespace ballast::shard
