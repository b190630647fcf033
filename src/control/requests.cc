#include "control/requests.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "catalog/routers.h"
#include "control/furnish_move.h"
#include "core/error.h"
#include "core/table_arrays.h"
#include "core/whole_tables.h"
#include "move/gates.h"
#include "move/leftovers.h"
#include "shard/preflight.h"
#include "shard/session_pool.h"
#include "shard/table.h"

namespace ballast::control {
namespace {

using catalog::Move;
using catalog::MoveRequest;

// What the catalog says, as far as it bears on some requests.
struct Circumstances {
  Circumstances(pg::Connection& catalog, const std::vector<MoveRequest>& requests)
      : fleet(catalog::load_fleet(catalog)),
        moves(catalog::load_moves(catalog)),
        locate(catalog::locator(catalog, fleet.key)) {
    Slice all;
    for (const MoveRequest& request : requests) {
      if (!request.slice.ranges.empty()) all.ranges = request.slice.ranges;
      all.keys.insert(request.slice.keys.begin(), request.slice.keys.end());
    }
    map = catalog::load_map_around(catalog, all);
  }

  Fleet fleet;
  std::vector<Move> moves;
  Locator locate;
  Map map;
};

void require_one_discipline(const MoveRequest& request, const Circumstances& now) {
  for (const Move& other : now.moves) {
    if (other.kind != catalog::Kind::slice || other.stage == Stage::aborted) continue;
    const bool same_plan = !request.plan.empty() && other.plan == request.plan;
    const bool open = other.stage != Stage::done && overlap(request.slice, other.slice, now.locate);
    if ((same_plan || (open && other.unfinished())) && other.method != request.method) {
      throw Error(
          ErrorKind::refused,
          fmt::format("cannot mix {} and {} moves: move {} is {}", to_string(other.method),
                      to_string(request.method), other.id, to_string(other.method)),
          "One discipline holds for a whole plan.",
          R"(Repeat the options that started it, or run "ballast resume" or "ballast abort".)");
    }
    if (open && !other.unfinished() && other.method == catalog::Method::dual_write &&
        request.undoes != other.id) {
      throw Error(
          ErrorKind::refused,
          fmt::format("cannot move {}: the application still writes it to both shards of move {}",
                      summarize(request.slice), other.id),
          "", R"(End that with "ballast cleanup", or go back with "ballast rollback".)");
    }
  }
}

// The upsert needs a key to meet on, and a version to compare.
void find_dual_write_obstacles(const MoveRequest& request, const Fleet& fleet,
                               pg::Connection& source, std::vector<shard::Finding>& findings) {
  for (const shard::Table& table :
       shard::describe_tables(source, tables_in(fleet, request.slice))) {
    const std::string name = fmt::format("table \"{}\"", table.name.display());
    const std::vector<std::string> identity = shard::row_identity(table);
    const shard::Column* const version = table.column(request.details);
    if (version == nullptr || !version->not_null || !version->generated.empty() ||
        std::ranges::contains(identity, request.details)) {
      findings.push_back(
          {true,
           fmt::format(R"({} has no NOT NULL column "{}" outside its key)", name, request.details),
           "Name a column that every table has, and that each write raises."});
    }
    if (std::ranges::none_of(table.indexes, [&](const shard::Index& index) {
          return index.unique && index.columns == identity;
        })) {
      findings.push_back({true, name + " has no primary key, which an upsert needs", "Add one."});
    }
  }
}

// Unlike any other move, it updates rows on its target.
void find_update_triggers(const Fleet& fleet, pg::Connection& target,
                          std::vector<shard::Finding>& findings) {
  for (const pg::Row row : target.query(R"(
    SELECT quote_ident(tgname), tgrelid::regclass FROM pg_trigger
    WHERE tgenabled IN ('A', 'R') AND tgtype & 16 <> 0 AND tgname !~* '^ballast_' AND coalesce(
      pg_partition_root(tgrelid), tgrelid) IN (SELECT to_regclass(name) FROM unnest($1::text[]) name))",
                                        {names_array(fleet.tables)})) {
    findings.push_back(
        {true,
         fmt::format("trigger {} on {} would fire for the backfill's upserts", row.view(0),
                     target.label()),
         fmt::format("ALTER TABLE {} ENABLE TRIGGER {};", row.view(1), row.view(0))});
  }
}

void require_possible(const MoveRequest& request, const Circumstances& now) {
  const auto& [fleet, open, locate, map] = now;
  const std::string what = "cannot move " + summarize(request.slice);
  for (const Move& other : open) {
    if (other.kind == catalog::Kind::rebuild && other.unfinished() &&
        (other.from == request.from || other.from == request.to)) {
      throw Error(
          ErrorKind::refused,
          fmt::format(R"({}: move {} is rebuilding a table on shard "{}")", what, other.id,
                      other.from),
          "", fmt::format(R"(Run "ballast resume {0}" or "ballast abort {0}" first.)", other.id));
    }
  }
  if (fleet.shard(request.to).cordoned) {
    throw Error(
        ErrorKind::refused, fmt::format("{}: shard \"{}\" is cordoned", what, request.to), "",
        fmt::format("Choose another target, or run \"ballast shard uncordon {}\".", request.to));
  }
  if (request.from == request.to || request.slice.empty()) {
    throw Error(ErrorKind::invalid, what + ": nothing would change");
  }
  for (const auto& [owner, part] : by_owner(map, request.slice, locate)) {
    if (owner == request.from) continue;
    throw Error(ErrorKind::refused,
                fmt::format(R"({}: shard "{}" owns {}, not shard "{}")", what, owner,
                            summarize(part), request.from),
                "", R"(See "ballast map show", and plan again.)");
  }
  const Slice slice = slice_of(map, request.slice, locate);
  for (const Move& other : open) {
    if (other.unfinished() && overlap(slice, other.slice, locate)) {
      throw Error(
          ErrorKind::refused, fmt::format("{}: move {} is moving some of it", what, other.id),
          fmt::format("That move takes {} to shard \"{}\", and is {}.", summarize(other.slice),
                      other.to, to_string(other.stage)),
          fmt::format(R"(Run "ballast resume {0}" or "ballast abort {0}" first.)", other.id));
    }
  }
}

std::optional<std::int64_t> same_move(const MoveRequest& request, const std::vector<Move>& open) {
  for (const Move& move : open) {
    if (move.unfinished() && move.stage != Stage::aborting && move.from == request.from &&
        move.to == request.to && move.slice.ranges == request.slice.ranges &&
        move.slice.keys == request.slice.keys && move.slice.ways == request.slice.ways) {
      return move.id;
    }
  }
  return std::nullopt;
}

void preflight(pg::Connection& catalog, const std::vector<MoveRequest>& requests) {
  const Circumstances now(catalog, requests);
  const auto& [fleet, moves, locate, map] = now;
  std::vector<shard::Finding> findings;
  shard::SessionPool sessions;
  require_no_rekey(moves, "move");
  for (const MoveRequest& request : requests) {
    require_one_discipline(request, now);
    if (request.method == catalog::Method::dual_write) {
      if (const auto router = catalog::holds_dual_write(catalog::load_routers(catalog), 0))
        findings.push_back(
            {true, *router,
             R"(Stop it, run "ballast router forget" if it has died, or move without --dual-write.)"});
    }
    if (same_move(request, moves)) continue;
    require_possible(request, now);
    const Slice slice = slice_of(map, request.slice, locate);
    sessions.open_at_once(fleet, {request.from, request.to});
    pg::Connection& source = sessions.on(fleet, request.from);
    pg::Connection& target = sessions.on(fleet, request.to);
    if (request.method == catalog::Method::dual_write) {
      find_dual_write_obstacles(request, fleet, source, findings);
      find_update_triggers(fleet, target, findings);
    }
    const Slice stale = move::stale_part(slice, request.to, moves, locate);
    for (const Move& earlier : moves) {
      if (!request.accepts_loss && earlier.stage == Stage::switched && earlier.handed_over &&
          earlier.from == request.to &&
          overlap(slice, catalog::left_on_source(earlier, moves, locate), locate))
        move::require_disposable(catalog, sessions, earlier, stale);
    }
    for (shard::Finding& finding :
         shard::preflight_move(fleet, source, target, slice, stale, request.planned_bytes())) {
      if (std::ranges::none_of(findings, [&](const shard::Finding& known) {
            return known.problem == finding.problem;
          })) {
        findings.push_back(std::move(finding));
      }
    }
  }
  shard::refuse_if_blocked("move", findings);
  for (const MoveRequest& request : requests) {
    if (same_move(request, moves)) continue;
    furnish_move(fleet, request.slice, sessions.on(fleet, request.from),
                 sessions.on(fleet, request.to));
  }
}

// A convoy copies the same tables into targets that have none of their rows, in any order.
bool may_share_scan(const MoveRequest& request, const std::vector<MoveRequest>& requests,
                    const Circumstances& now) {
  return request.method != catalog::Method::dual_write && !has_whole_tables(now.fleet) &&
         move::stale_part(request.slice, request.to, now.moves, now.locate).empty() &&
         std::ranges::none_of(requests, [&](const MoveRequest& other) {
           return &other != &request && overlap(other.slice, request.slice, now.locate);
         });
}

}  // namespace

std::vector<std::int64_t> request_moves(pg::Connection& catalog,
                                        const std::vector<MoveRequest>& requests, Travel travel) {
  preflight(catalog, requests);

  pg::Transaction transaction = catalog::begin_locking_fleet(catalog);
  const Circumstances now(catalog, requests);
  require_no_rekey(now.moves, "move");
  std::vector<std::int64_t> ids;
  std::map<std::string, std::optional<std::int64_t>> convoys;
  for (const MoveRequest& request : requests) {
    if (const auto id = same_move(request, now.moves)) {
      ids.push_back(*id);
      continue;
    }
    require_possible(request, now);
    std::optional<std::int64_t> alone;
    auto& convoy = travel == Travel::in_convoys && may_share_scan(request, requests, now)
                       ? convoys[request.from]
                       : alone;
    ids.push_back(catalog::create_move(catalog, request, convoy));
    convoy = convoy.value_or(ids.back());
  }
  transaction.commit();
  return ids;
}

void require_no_rekey(const std::vector<Move>& moves, const std::string& action) {
  for (const Move& move : moves) {
    if (move.kind != catalog::Kind::rekey || move.stage == Stage::done ||
        move.stage == Stage::aborted)
      continue;
    throw Error(ErrorKind::refused,
                fmt::format("cannot {}: a rekey is {}", action,
                            move.unfinished() ? "under way" : "in its grace period"),
                "",
                move.unfinished() ? R"(Run "ballast resume" or "ballast abort" first.)"
                                  : R"(Run "ballast cleanup" first, which ends the way back.)");
  }
}

}  // namespace ballast::control
