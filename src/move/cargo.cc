#include "move/cargo.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catalog/catalog.h"
#include "catalog/rekeys.h"
#include "core/whole_tables.h"
#include "move/leftovers.h"

namespace ballast::move {
namespace {

using catalog::Kind;
using catalog::Move;

ShardedTable listed(const Fleet& fleet, const TableName& name) {
  const auto found = std::ranges::find(fleet.tables, name, &ShardedTable::name);
  return found == fleet.tables.end() ? ShardedTable{name} : *found;
}

Cargo of_slice(Fleet fleet, const Move& move) {
  std::vector<ShardedTable> tables = tables_in(fleet, move.slice);
  const Cargo::End source{std::move(fleet), move.from, std::move(tables), move.slice, move.slice};
  Cargo cargo{Kind::slice, source, source};
  cargo.target.shard = move.to;
  return cargo;
}

// Many moves share each shard, and only the first of them changes what it owns.
Cargo of_rekey(pg::Connection& catalog, const Move& move) {
  const catalog::Rekey rekey = catalog::load_rekey(catalog, move.plan);
  const Slice arriving = catalog::target_slice_in(move.details);
  const bool first_in =
      catalog
          .query("SELECT FROM ballast.move WHERE plan = $1 AND target = $2 AND id < $3",
                 {move.plan, move.to, move.id})
          .empty();
  Cargo cargo{Kind::rekey,
              {rekey.before, move.from, rekey.before.tables, move.slice,
               move.id == move.convoy ? move.slice : Slice{}},
              {rekey.after, move.to, {}, arriving, first_in ? arriving : Slice{}}};
  // The fleet in force lists its tables in the catalog's order, and the other as it was stored.
  std::ranges::sort(cargo.source.tables, {}, &ShardedTable::name);
  for (const ShardedTable& table : cargo.source.tables)
    cargo.target.tables.push_back(listed(rekey.after, table.name));
  return cargo;
}

Cargo of_rebuild(const Fleet& fleet, const Move& move) {
  const auto details = nlohmann::json::parse(move.details);
  const auto name = [&details](const char* field) {
    return TableName{details.at(field).at(0), details.at(field).at(1)};
  };
  const Cargo::End source{fleet, move.from, {listed(fleet, name("table"))}};
  Cargo cargo{Kind::rebuild, source, source};
  cargo.target.tables.front().name = name("twin");
  return cargo;
}

}  // namespace

MovingTable Cargo::pair(shard::Table from, shard::Table to) const {
  if (kind == Kind::rebuild) return {std::move(from), std::move(to), "true", false};
  std::string rows = shard::rows_sql(source.fleet.key, source.slice, from, "t.");
  if (kind == Kind::rekey)
    rows =
        fmt::format("({} AND {})", shard::rows_sql(target.fleet.key, target.slice, to, "t."), rows);
  return {std::move(from), std::move(to), std::move(rows),
          kind == Kind::slice && index_reaches(source.fleet.key, source.slice)};
}

Cargo load_cargo(pg::Connection& catalog, const Move& move) {
  if (move.kind == Kind::rekey) return of_rekey(catalog, move);
  Fleet fleet = catalog::load_fleet(catalog);
  return move.kind == Kind::slice ? of_slice(std::move(fleet), move) : of_rebuild(fleet, move);
}

Slice stale_on_target(pg::Connection& catalog, const Move& move, const Cargo& cargo) {
  if (move.kind != Kind::slice) return move.undoes ? cargo.target.slice : Slice{};
  return stale_part(move.slice, move.to, catalog::load_moves(catalog),
                    catalog::locator(catalog, cargo.source.fleet.key));
}

}  // namespace ballast::move
