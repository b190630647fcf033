#include "move/gates.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "core/error.h"
#include "core/sql_text.h"
#include "core/table_arrays.h"
#include "core/text.h"
#include "move/attached_rows.h"
#include "move/names.h"
#include "move/rekey_checks.h"
#include "move/settings.h"
#include "shard/table.h"
#include "shard/transfer.h"

namespace ballast::move {
namespace {

using catalog::Move;
using Gate = std::optional<std::string>;

KeySet leaves_at_switch(pg::Connection& source, const Move& move) {
  return to_key_set(
      source.query("SELECT unnest(leaves) FROM ballast.transfer WHERE move = $1", {move.id})
          .column(0));
}

Gate target_gate(shard::SessionPool& sessions, const Fleet& fleet, const Move& move) {
  // A shard is only removed once proved moves have taken everything off it.
  if (std::ranges::none_of(fleet.shards,
                           [&move](const Shard& shard) { return shard.name == move.to; })) {
    return std::nullopt;
  }
  // The grant follows the rows in the target's WAL, so a timeline that has it has them.
  if (!sessions.on(fleet, move.to)
           .query("SELECT FROM ballast.transfer WHERE move = $1 AND switched AND seal = $2",
                  {move.id, move.seal})
           .empty()) {
    return std::nullopt;
  }
  return fmt::format("target: the timeline of shard \"{}\" does not hold the moved rows", move.to);
}

Gate fence_gate(pg::Connection& source, const Move& move, const std::vector<shard::Table>& tables) {
  const pg::Result record =
      source.query("SELECT leaves FROM ballast.transfer WHERE move = $1 AND switched", {move.id});
  if (record.empty())
    return fmt::format("fence: shard \"{}\" has no record of the switch", move.from);
  const pg::Result open = source.query(R"(
    SELECT leaf::regclass FROM unnest($1::oid[]) leaf
    WHERE leaf = ANY ($2) AND 2 <> (SELECT count(*) FROM pg_trigger WHERE tgrelid = leaf
      AND tgname IN ('Ballast_insert', 'Ballast_update') AND tgenabled = 'A'))",
                                       {record[0].view(0), shard::leaves_array(tables)});
  if (!open.empty()) {
    return fmt::format(
        R"(fence: it was disabled or dropped on table {} of shard "{}", which may have taken writes; )"
        R"(check that, then run "ballast init")",
        open[0].view(0), move.from);
  }
  return std::nullopt;
}

// Any row of the slice that came later is a copy, from an earlier try at going back or from a dual
// write.
void omit_created_partitions(pg::Connection& source, const Fleet& fleet, const Move& move,
                             std::vector<shard::Table>& tables, const Slice& part) {
  const KeySet proved = leaves_at_switch(source, move);
  for (shard::Table& table : tables) {
    const std::string rows = shard::rows_sql(fleet.key, part, table, "t.");
    std::erase_if(table.leaves, [&](const shard::Leaf& leaf) {
      return !proved.contains(std::to_string(leaf.oid)) &&
             !may_have_brought_rows(source, leaf, rows);
    });
  }
}

Gate publication_gate(pg::Connection& source, const Fleet& fleet,
                      const std::vector<ShardedTable>& tables) {
  const pg::Result others = source.query(R"(
    SELECT DISTINCT p.pubname FROM pg_publication p, pg_get_publication_tables(p.pubname::text) t
    WHERE p.pubdelete AND NOT starts_with(p.pubname, $1)
      AND coalesce(pg_partition_root(t.relid), t.relid) IN (SELECT to_regclass(name) FROM unnest($2::text[]) name)
    ORDER BY 1)",
                                         {name_prefix(fleet.id), names_array(tables)});
  if (others.empty()) return std::nullopt;
  return fmt::format(
      "publications: consumers of {} would see the deletes as real; pass "
      "--acknowledge-publications once they are ready",
      join(others.column(0), ", "));
}

}  // namespace

Gate unproved_leaf(pg::Connection& source, const Fleet& fleet, const Move& move,
                   const std::vector<shard::Table>& tables, const Slice& left) {
  const KeySet proved = leaves_at_switch(source, move);
  const std::string since_switch = shard::written_since_switch_sql(move.id);
  // While it was detached, it had no fence.
  const KeySet reattached = to_key_set(
      source.execute("SELECT inhrelid FROM pg_inherits t WHERE " + since_switch).column(0));
  for (const shard::Table& table : tables) {
    for (const shard::Leaf& leaf : table.leaves) {
      const bool known = proved.contains(std::to_string(leaf.oid));
      if ((!known || reattached.contains(std::to_string(leaf.oid))) &&
          !source
               .execute(fmt::format("SELECT FROM ONLY {} t WHERE {} AND {} LIMIT 1", leaf.name,
                                    shard::rows_sql(fleet.key, left, table, "t."),
                                    known ? since_switch : "true"))
               .empty()) {
        return fmt::format(
            R"(proof: table {} on shard "{}" holds rows of the slice that were never proved)",
            leaf.name, move.from);
      }
    }
  }
  return std::nullopt;
}

std::vector<ShardedTable> proved_tables(pg::Connection& catalog, const Fleet& fleet,
                                        std::int64_t move) {
  const auto proof = catalog::latest_proof(catalog, move);
  std::vector<ShardedTable> tables;
  if (!proof || !proof->holds()) return tables;
  std::copy_if(fleet.tables.begin(), fleet.tables.end(), std::back_inserter(tables),
               [&proof](const ShardedTable& table) {
                 return std::ranges::contains(proof->tables, table.name.display());
               });
  return tables;
}

GateFacts::GateFacts(pg::Connection& catalog, const Fleet& fleet, std::optional<std::int64_t> move)
    : proofs(catalog::latest_proofs(catalog, move)),
      open_moves(catalog::load_open_moves(catalog)),
      routers(catalog::load_routers(catalog)),
      locate(catalog::locator(catalog, fleet.key)) {}

Gate catalog_gate(const GateFacts& facts, const Fleet& fleet, const Move& move,
                  std::optional<Seconds> grace) {
  if (!move.handed_over)
    return fmt::format("switch: it is not complete; run \"ballast resume {}\"", move.id);
  if (!facts.proofs.contains(move.id) || !facts.proofs.at(move.id).holds())
    return "proof: the catalog holds no clean one";
  for (const Move& other : facts.open_moves) {
    if (move.kind == catalog::Kind::rekey) {
      if (other.plan != move.plan)
        return fmt::format("rollback: move {} is bringing these rows back", other.id);
      continue;
    }
    // Once deleting has begun, a move back waits for it instead.
    const bool waits = other.stage == Stage::planned && move.stage == Stage::cleaning;
    if (other.unfinished() && !waits && other.to == move.from &&
        overlap(other.slice, move.slice, facts.locate)) {
      return fmt::format("rollback: move {} is bringing these rows back", other.id);
    }
  }
  if (move.stage == Stage::cleaning) return std::nullopt;  // Half-deleted rows serve nobody.
  const Seconds period = grace.value_or(fleet.settings.duration(setting::grace));
  if (move.since_switch < period) {
    return fmt::format("grace period: {} of {} left", format_duration(period - move.since_switch),
                       format_duration(period));
  }
  if (const auto router = catalog::holds_cleanup(facts.routers, fleet.settings, move))
    return "routers: " + *router;
  return std::nullopt;
}

Slice rows_to_delete(pg::Connection& catalog, const Move& move, const Cargo& cargo) {
  if (move.kind == catalog::Kind::rekey) return cargo.source.switched;
  return catalog::left_on_source(move, catalog::load_moves(catalog),
                                 catalog::locator(catalog, cargo.source.fleet.key));
}

void require_disposable(pg::Connection& catalog, shard::SessionPool& sessions, const Move& move,
                        const Slice& part) {
  const Cargo cargo = load_cargo(catalog, move);
  const Fleet& fleet = cargo.source.fleet;
  pg::Connection& source = sessions.on(fleet, move.from);
  std::vector<shard::Table> tables =
      shard::describe_tables(source, proved_tables(catalog, fleet, move.id));
  Gate gate = fence_gate(source, move, tables);
  omit_created_partitions(source, fleet, move, tables, part);
  if (!gate) gate = unproved_leaf(source, fleet, move, tables, part);
  try {
    if (!gate) gate = target_gate(sessions, cargo.target.fleet, move);
  } catch (const Error& error) {
    // The rows may have gone on from there, and then that shard is not needed.
    if (!error.transient()) throw;
  }
  if (!gate) return;
  throw Error(ErrorKind::refused,
              fmt::format(R"(cannot overwrite the rows that move {} left on shard "{}": )"
                          "some may exist nowhere else",
                          move.id, move.from),
              fmt::format("Its cleanup is held by the gate of {}.", *gate),
              R"(Carry over what the owner lacks. Then give "ballast rollback" or "ballast move" )"
              R"(the option --accept-loss.)");
}

Gate closed_gate(pg::Connection& catalog, const Move& move, const CleanupOptions& options) {
  const Cargo cargo = load_cargo(catalog, move);
  const Fleet& fleet = cargo.source.fleet;
  // The first move of a rekey's convoy deletes for all of them.
  const bool for_all = move.kind == catalog::Kind::rekey && move.id == move.convoy;
  std::vector<Move> answerable = for_all ? catalog::load_moves(catalog) : std::vector{move};
  std::erase_if(answerable, [&move](const Move& other) { return other.convoy != move.convoy; });
  const GateFacts facts(catalog, fleet, for_all ? std::nullopt : std::optional(move.id));
  shard::SessionPool sessions;
  for (const Move& each : answerable) {
    if (auto gate = catalog_gate(facts, fleet, each,
                                 move.stage == Stage::cleaning ? Seconds(0) : options.grace))
      return gate;
    try {
      if (auto gate = target_gate(sessions, cargo.target.fleet, each)) return gate;
    } catch (const Error& error) {
      if (!error.transient() || options.awaits_target) throw;
      return fmt::format("target: {}", error.what());
    }
  }
  pg::Connection& source = sessions.on(fleet, move.from);
  const std::vector<ShardedTable> tables = proved_tables(catalog, fleet, move.id);
  const Slice left = rows_to_delete(catalog, move, cargo);
  if (const auto row = for_all ? unplaced_row(source, cargo) : std::nullopt)
    return "proof: " + *row;
  const std::vector<shard::Table> described = shard::describe_tables(source, tables);
  if (auto gate = fence_gate(source, move, described)) return gate;
  if (auto gate = unproved_leaf(source, fleet, move, described, left)) return gate;
  return options.publications_acknowledged || move.stage == Stage::cleaning
             ? std::nullopt
             : publication_gate(source, fleet, tables);
}

}  // namespace ballast::move
