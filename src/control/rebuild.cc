#include "control/rebuild.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "catalog/catalog.h"
#include "catalog/moves.h"
#include "control/room.h"
#include "control/table_lookup.h"
#include "core/error.h"
#include "os/random.h"
#include "shard/preflight/checks.h"
#include "shard/shard.h"
#include "shard/twin/sample.h"

namespace ballast::control {
namespace {

using catalog::Move;
using shard::Finding;
using Findings = std::vector<Finding>;

// A table within this share of how its last rebuild left it has nothing to give back.
constexpr double unchanged_within = 0.05;

std::vector<ShardedTable> named_tables(const Fleet& fleet, const std::string& text) {
  std::vector<ShardedTable> named;
  std::vector<TableName> names;
  for (const ShardedTable& table : fleet.tables) {
    if (table.position && table.pattern == text) named.push_back(table);
    names.push_back(table.name);
  }
  if (!named.empty()) return named;
  const TableName name = find_table(text, names, "among the sharded tables");
  return {*std::ranges::find(fleet.tables, name, &ShardedTable::name)};
}

// A cleanup deletes only from the leaves that were proved, and a swap replaces them.
void moves_in_the_way(const std::vector<Move>& moves, const std::string& shard, std::int64_t own,
                      Findings& findings) {
  for (const Move& move : moves) {
    if (move.id == own || (move.from != shard && move.to != shard)) continue;
    if (move.unfinished()) {
      findings.push_back(
          {true,
           fmt::format("move {} on shard \"{}\" is {}", move.id, shard, to_string(move.stage)),
           fmt::format(R"(Run "ballast resume {0}" or "ballast abort {0}".)", move.id)});
    } else if (move.from == shard &&
               (move.stage == Stage::switched || move.stage == Stage::cleaning)) {
      findings.push_back(
          {true, fmt::format("shard \"{}\" still holds the old rows of move {}", shard, move.id),
           R"(Run "ballast cleanup".)"});
    }
  }
}

void lack_of_room(const Shard& shard, const TableOnShard& copy, double bytes, Findings& findings) {
  if (shard.capacity_bytes == 0) return;
  const shard::Vitals vitals = shard::read_vitals(*copy.connection, {copy.table});
  // Page headers, and indexes that are filled row by row.
  constexpr double expansion = 1.25;
  const Room room{static_cast<double>(shard.capacity_bytes - vitals.disk_bytes), expansion,
                  static_cast<double>(vitals.max_wal_bytes)};
  if (bytes <= room.fits()) return;
  findings.push_back(
      {true,
       fmt::format(R"(shard "{}" is too full: a new copy of table "{}" needs {} with its WAL, )"
                   "and {} of its capacity of {} is free",
                   shard.name, copy.table.name.display(), format_bytes(room.disk_needed(bytes)),
                   format_bytes(std::max(0.0, room.free_bytes)),
                   format_bytes(static_cast<double>(shard.capacity_bytes))),
       "Reclaim a smaller table first, move more rows away, or raise its capacity."});
}

// What rounds need of any table that they copy.
void unfit_for_rounds(Fleet fleet, const TableOnShard& copy, Findings& findings) {
  std::erase_if(fleet.tables,
                [&copy](const ShardedTable& table) { return table.name != copy.table.name; });
  shard::checks::Site site(fleet, *copy.connection);
  shard::checks::privileges(site, findings);
  shard::checks::identities(site, findings);
  shard::checks::table_kinds(site, findings);
  shard::checks::change_capture(site, findings);
}

class Planner {
 public:
  Planner(pg::Connection& catalog, const RebuildRequest& request)
      : catalog_(catalog),
        request_(request),
        asked_(request.layout ? request.layout->text() : ""),
        fleet_(catalog::load_fleet(catalog)),
        moves_(catalog::load_moves(catalog)) {}

  std::vector<RebuildTask> run() {
    if (request_.shard) std::ignore = fleet_.shard(*request_.shard);
    std::vector<RebuildTask> tasks;
    for (const ShardedTable& table : named_tables(fleet_, request_.table)) {
      const std::vector<TableOnShard> copies = copies_of(table);
      if (copies.empty()) continue;
      const std::optional<Partitioning> layout = layout_for(copies);
      for (const TableOnShard& copy : copies) tasks.push_back(task_for(copy, layout));
    }
    if (tasks.empty()) {
      throw Error(ErrorKind::invalid, fmt::format("table \"{}\" is not on {}", request_.table,
                                                  request_.shard ? "that shard" : "any shard"));
    }
    // What has begun goes first, since it keeps all else off its shard.
    std::ranges::stable_partition(tasks,
                                  [](const RebuildTask& task) { return task.unfinished != 0; });
    check_moves(tasks);
    shard::refuse_if_blocked(request_.layout ? "repartition" : "reclaim", findings_);
    return tasks;
  }

 private:
  std::vector<TableOnShard> copies_of(const ShardedTable& table) {
    std::vector<TableOnShard> copies;
    for (const Shard& member : fleet_.shards) {
      if (member.name != request_.shard.value_or(member.name)) continue;
      if (!connections_.contains(member.name))
        connections_.emplace(member.name, shard::open(fleet_, member.name));
      pg::Connection& connection = connections_.at(member.name);
      shard::Table described = shard::describe_tables(connection, {table}).front();
      if (described.oid != 0) copies.push_back({member.name, &connection, std::move(described)});
    }
    return copies;
  }

  // The latest rebuild of the table that was not aborted, on that shard or, with "", on any.
  [[nodiscard]] const Move* latest(const TableName& table, const std::string& shard) const {
    const auto found = std::find_if(moves_.rbegin(), moves_.rend(), [&](const Move& move) {
      return move.kind == catalog::Kind::rebuild && move.stage != Stage::aborted &&
             (shard.empty() || move.from == shard) &&
             move::parse_rebuild(move.details).twin.table == table;
    });
    return found == moves_.rend() ? nullptr : &*found;
  }

  std::optional<Partitioning> layout_for(const std::vector<TableOnShard>& copies) {
    if (!request_.layout) return std::nullopt;
    if (const Move* const earlier = latest(copies.front().table.name, "");
        earlier != nullptr && is_sampled(*request_.layout)) {
      const move::Rebuild rebuild = move::parse_rebuild(earlier->details);
      if (rebuild.asked == asked_) return rebuild.twin.layout;
    }
    return resolve_layout(catalog_, fleet_, *request_.layout, copies);
  }

  RebuildTask task_for(const TableOnShard& copy, const std::optional<Partitioning>& layout) {
    const Move* const earlier = latest(copy.table.name, copy.shard);
    const move::Rebuild before =
        earlier != nullptr ? move::parse_rebuild(earlier->details) : move::Rebuild{};
    if (earlier != nullptr && earlier->unfinished() && earlier->stage != Stage::aborting &&
        before.asked == asked_) {
      return {copy.shard, before, earlier->estimated_bytes, earlier->id};
    }
    const shard::Twin trial{copy.table.name, shard::twin_schema(0) + os::random_token(), layout,
                            shard::row_identity(copy.table)};
    RebuildTask task{copy.shard, {trial, asked_, copy.table.bytes()}};
    const std::size_t known = findings_.size();
    task.done = layout && shard::has_layout(*copy.connection, trial);
    if (task.done) return task;
    unfit_for_rounds(fleet_, copy, findings_);
    if (std::any_of(findings_.begin() + static_cast<std::ptrdiff_t>(known), findings_.end(),
                    [](const Finding& finding) { return finding.blocks; })) {
      return task;
    }
    task.live_bytes = shard::live_bytes(*copy.connection, copy.table);
    task.done =
        !layout && earlier != nullptr && earlier->stage == Stage::done && is_compact(task, before);
    if (task.done) return task;
    findings_.append_range(shard::try_twin(*copy.connection, trial));
    lack_of_room(fleet_.shard(copy.shard), copy, static_cast<double>(task.live_bytes), findings_);
    return task;
  }

  // The estimate of live bytes has a bias of its own for each table, so it is compared with itself.
  static bool is_compact(const RebuildTask& task, const move::Rebuild& last) {
    const auto live_share = [](std::int64_t live, std::int64_t all) {
      return static_cast<double>(live + 1) / static_cast<double>(all + 1);
    };
    return live_share(task.live_bytes, task.rebuild.bytes_before) >=
           live_share(last.live_bytes_after, last.bytes_after) * (1 - unchanged_within);
  }

  void check_moves(const std::vector<RebuildTask>& tasks) {
    std::map<std::string, std::int64_t> own;
    for (const RebuildTask& task : tasks) {
      if (!task.done) own.emplace(task.shard, task.unfinished);
    }
    for (const auto& [shard, move] : own) moves_in_the_way(moves_, shard, move, findings_);
  }

  pg::Connection& catalog_;
  const RebuildRequest& request_;
  const std::string asked_;
  const Fleet fleet_;
  const std::vector<Move> moves_;
  std::map<std::string, pg::Connection> connections_;
  Findings findings_;
};

}  // namespace

std::vector<RebuildTask> plan_rebuild(pg::Connection& catalog, const RebuildRequest& request) {
  if (request.layout) validate(*request.layout);
  return Planner(catalog, request).run();
}

std::int64_t request_rebuild(pg::Connection& catalog, const RebuildTask& task) {
  if (task.unfinished != 0) return task.unfinished;
  move::Rebuild rebuild = task.rebuild;
  const std::string action = rebuild.twin.layout ? "repartition" : "reclaim";
  pg::Transaction transaction = catalog::begin_locking_fleet(catalog);
  Findings findings;
  moves_in_the_way(catalog::load_open_moves(catalog), task.shard, 0, findings);
  shard::refuse_if_blocked(action, findings);
  const std::int64_t id = catalog::create_move(
      catalog, {.from = task.shard,
                .to = task.shard,
                .reason = fmt::format("{} of table \"{}\"", action, rebuild.twin.table.display()),
                .estimated_bytes = task.live_bytes,
                .kind = catalog::Kind::rebuild,
                .details = move::to_details(rebuild)});
  rebuild.twin.schema = shard::twin_schema(id);
  catalog.query("UPDATE ballast.move SET details = $2 WHERE id = $1",
                {id, move::to_details(rebuild)});
  transaction.commit();
  return id;
}

}  // namespace ballast::control
