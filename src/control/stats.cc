#include "control/stats.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "catalog/catalog.h"
#include "catalog/heat.h"
#include "catalog/maps.h"
#include "catalog/moves.h"
#include "catalog/stats.h"
#include "control/heat_sample.h"
#include "control/members.h"
#include "core/error.h"
#include "core/whole_tables.h"
#include "os/parallel.h"

namespace ballast::control {
namespace {

const Setting stats_sample{
    "stats_sample", "32MB", Setting::bytes,
    "How much of a shard's tables is sampled; up to twice this is read whole"};
const Setting stats_max_age{"stats_max_age", "10m", Setting::duration,
                            "How old stats may be before a plan measures again"};

constexpr std::size_t shards_at_once = 16;

std::vector<shard::Table> tables_on(pg::Connection& connection, const Fleet& fleet) {
  std::vector<shard::Table> tables = shard::describe_tables(connection, fleet.tables);
  for (const shard::Table& table : tables) {
    if (table.oid != 0 || table.position) continue;
    throw Error(ErrorKind::refused,
                fmt::format("{} has no table \"{}\"", connection.label(), table.name.display()), "",
                R"(Create it there, or run "ballast table remove".)");
  }
  return tables;
}

// Where a shard's cells must end: at its spans' edges, at moving slices, and around heat.
class Boundaries {
 public:
  Boundaries(const Map& map, const std::vector<catalog::Move>& moves, const load::Heat& heat)
      : map_(map) {
    for (const Span& span : map.spans) add(span.shard, span.range);
    for (const catalog::Move& move : moves) {
      if (!move.unfinished() || move.kind != catalog::Kind::slice) continue;
      for (const Range range : move.slice.ranges.ranges()) add(move.from, range);
      keys_.insert(move.slice.keys.begin(), move.slice.keys.end());
    }
    for (const load::PositionHeat& point : heat.points) {
      add(span_at(map, point.position).shard, {min_position, point.position});
    }
    for (const load::KeyHeat& key : heat.keys) keys_.insert(key.key);
    for (auto& [shard, cuts] : cuts_) {
      std::ranges::sort(cuts);
      cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    }
  }

  [[nodiscard]] const KeySet& keys() const { return keys_; }
  [[nodiscard]] std::vector<Position> of(const std::string& shard) const {
    const auto found = cuts_.find(shard);
    return found == cuts_.end() ? std::vector<Position>() : found->second;
  }

 private:
  void add(const std::string& shard, Range range) {
    if (range.first > map_.spans.front().range.first) cuts_[shard].push_back(range.first);
    if (range.last < map_.spans.back().range.last) cuts_[shard].push_back(range.last + 1);
  }

  const Map& map_;
  std::map<std::string, std::vector<Position>> cuts_;
  KeySet keys_;
};

std::vector<Ways> ways_on(const Map& map, const std::string& shard) {
  std::vector<Ways> salted;
  for (const auto& [key, salt] : map.salts) {
    Ways ways{key, salt.column, static_cast<int>(salt.owners.size())};
    for (int way = 0; way < ways.count; ++way) {
      if (salt.owners[way] == shard) ways.chosen.insert(way);
    }
    salted.push_back(std::move(ways));
  }
  return salted;
}

void count_foreign(ShardStats& shard, const Load& load) {
  shard.foreign_bytes += load.bytes;
  shard.foreign_rows += load.rows;
}

// Turns the cells into ranges that tile the shard's spans. A cell grows over the unseen positions
// before it, and over those after it if it is the last before a cut.
void add_ranges(Stats& stats, ShardStats& shard, const Map& map, std::vector<Position> cuts,
                const std::vector<shard::Survey::Cell>& cells) {
  const Range all{map.spans.front().range.first, map.spans.back().range.last};
  cuts.insert(cuts.begin(), all.first);
  auto cell = cells.begin();
  for (auto cut = cuts.begin(); cut != cuts.end(); ++cut) {
    const Position last = cut + 1 == cuts.end() ? all.last : cut[1] - 1;
    const bool owned = span_at(map, *cut).shard == shard.name;
    RangeStats range{{*cut, last}, shard.name};
    for (; cell != cells.end() && cell->last <= last; ++cell) {
      range.load = cell->load;
      if (!owned) {
        count_foreign(shard, cell->load);
      } else if (cell + 1 != cells.end() && cell[1].last <= last) {
        stats.ranges.push_back({{range.range.first, cell->last}, shard.name, cell->load});
        range.range.first = cell->last + 1;
      }
    }
    if (owned) stats.ranges.push_back(std::move(range));
  }
}

RangeStats& range_at(Stats& stats, Position position) {
  return *std::partition_point(stats.ranges.begin(), stats.ranges.end() - 1,
                               [position](const auto& it) { return it.range.last < position; });
}

// The map decides what is pinned. A shard may know better, if a move has switched meanwhile.
void add_keys(Stats& stats, ShardStats& shard, const Map& map, std::vector<KeyStats> keys) {
  for (KeyStats& key : keys) {
    if (!map.salts.contains(key.key) && owner(map, key.key, key.position) != shard.name) {
      if (key.pinned) count_foreign(shard, key.load);
      continue;
    }
    const bool pinned = map.pins.contains(key.key);
    if (key.pinned && !pinned) range_at(stats, key.position).load += key.load;
    key.pinned = pinned;
    key.shard = shard.name;
    stats.keys.push_back(std::move(key));
  }
}

Load rates(const load::Heat& heat, load::Requests count) {
  const load::Requests rate = heat.per_second(count);
  return {0, 0, rate.writes, rate.reads};
}

double part_here(const Map& map, const KeyStats& key) {
  const auto salt = map.salts.find(key.key);
  if (salt == map.salts.end()) return 1;
  const std::vector<std::string>& owners = salt->second.owners;
  return static_cast<double>(std::ranges::count(owners, key.shard)) /
         static_cast<double>(owners.size());
}

void add_heat(Stats& stats, const Map& map, const load::Heat& heat) {
  std::map<std::string_view, Load> hot;
  for (const load::KeyHeat& key : heat.keys) hot[key.key] = rates(heat, key.requests);
  std::map<std::string, Load> unnamed;
  for (const auto& [name, requests] : heat.shards) unnamed[name] = rates(heat, requests);
  std::map<std::string, double> quiet_rows;
  for (KeyStats& key : stats.keys) {
    if (const auto found = hot.find(key.key); found != hot.end()) {
      const Load part = found->second * part_here(map, key);
      key.load += part;
      if (key.pinned) unnamed[key.shard] += part * -1;
    } else if (key.pinned) {
      quiet_rows[key.shard] += key.load.rows;
    }
  }
  if (map.pins.size() <= load::KeySketch::top_keys) {
    for (const load::PositionHeat& point : load::unpinned_points(heat, map)) {
      range_at(stats, point.position).load += rates(heat, point.requests);
    }
    return;
  }
  // In a directory of tenants positions say nothing, so a shard's other load goes by rows.
  for (KeyStats& key : stats.keys) {
    if (!key.pinned || hot.contains(key.key)) continue;
    const Load part = unnamed[key.shard] * (key.load.rows / quiet_rows[key.shard]);
    key.load += {0, 0, std::max(0.0, part.writes), std::max(0.0, part.reads)};
  }
}

void add_totals(Stats& stats) {
  std::map<std::string_view, Load*> totals;
  for (ShardStats& shard : stats.shards) totals[shard.name] = &shard.owned;
  for (const RangeStats& range : stats.ranges) *totals.at(range.shard) += range.load;
  for (const KeyStats& key : stats.keys) {
    if (key.pinned) *totals.at(key.shard) += key.load;
  }
}

bool unchanged(const Stats& stats, const std::vector<shard::Vitals>& vitals) {
  return std::ranges::equal(stats.shards, vitals, [](const ShardStats& then, const auto& now) {
    return std::abs(now.table_bytes - then.table_bytes) * 200 <= then.table_bytes &&
           static_cast<double>(std::abs(now.changes - then.changes)) * 200 <= then.owned.rows;
  });
}

}  // namespace

Stats measure_fleet(pg::Connection& catalog) {
  pg::Transaction snapshot(catalog, "BEGIN ISOLATION LEVEL REPEATABLE READ");
  const Fleet fleet = catalog::load_fleet(catalog);
  const Map map = catalog::load_map(catalog);
  const std::vector<catalog::Move> moves = catalog::load_open_moves(catalog);
  snapshot.commit();
  const catalog::StoredHeat heat = catalog::load_heat(catalog);
  const Boundaries boundaries(map, moves, heat);

  std::vector<pg::Connection> connections = open_all(fleet);
  std::vector<shard::Survey> surveys(connections.size());
  Stats stats{.version = map.version, .shards = std::vector<ShardStats>(connections.size())};
  const std::int64_t cells = std::clamp<std::int64_t>(200'000 / std::ssize(connections), 200, 2000);
  const auto weigh = [&](std::size_t index) {
    const std::string& name = fleet.shards[index].name;
    const std::vector<shard::Table> tables = tables_on(connections[index], fleet);
    const shard::Vitals vitals = shard::read_vitals(connections[index], tables);
    const shard::Survey& survey = surveys[index] =
        shard::survey(connections[index], tables, fleet.key,
                      {boundaries.of(name), boundaries.keys(), cells,
                       fleet.settings.bytes(stats_sample), ways_on(map, name)});
    stats.shards[index] = {name,
                           survey.keyless,
                           survey.other_ways.bytes,
                           survey.other_ways.rows,
                           survey.error_bytes,
                           survey.exact,
                           vitals.table_bytes,
                           vitals.disk_bytes,
                           vitals.changes};
  };
  os::in_parallel(connections.size(), weigh, shards_at_once);

  for (std::size_t index = 0; index < surveys.size(); ++index) {
    ShardStats& shard = stats.shards[index];
    add_ranges(stats, shard, map, boundaries.of(shard.name), surveys[index].cells);
  }
  std::ranges::sort(stats.ranges, {}, &RangeStats::range);
  for (std::size_t index = 0; index < surveys.size(); ++index) {
    // No key can leave its bucket's tables, so none is worth listing.
    if (has_whole_tables(fleet)) break;
    add_keys(stats, stats.shards[index], map, std::move(surveys[index].keys));
  }
  std::ranges::sort(stats.keys, {},
                    [](const KeyStats& key) { return std::tie(key.position, key.key); });
  add_heat(stats, map, heat);
  add_totals(stats);
  catalog::save_stats(catalog, stats);
  return stats;
}

std::vector<shard::Vitals> fleet_vitals(const Fleet& fleet) {
  std::vector<pg::Connection> connections = open_all(fleet);
  std::vector<shard::Vitals> vitals(connections.size());
  os::in_parallel(connections.size(), [&](std::size_t index) {
    vitals[index] = shard::read_vitals(connections[index], tables_on(connections[index], fleet));
  });
  return vitals;
}

Stats current_stats(pg::Connection& catalog, const std::vector<shard::Vitals>& vitals) {
  std::optional<Stats> stats = catalog::load_stats(catalog);
  const bool fresh =
      stats && stats->version == catalog::load_map(catalog).version &&
      stats->age <= catalog::load_fleet(catalog).settings.duration(stats_max_age) &&
      std::ranges::none_of(catalog::load_open_moves(catalog), &catalog::Move::unfinished) &&
      unchanged(*stats, vitals);
  return fresh ? std::move(*stats) : measure_fleet(catalog);
}

void refresh_heat(pg::Connection& catalog, Seconds length) {
  const catalog::StoredHeat heat = catalog::load_heat(catalog);
  if (heat.sampled || heat.total() == 0) sample_heat(catalog, length);
}

}  // namespace ballast::control
