#include "control/status.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "catalog/stats.h"
#include "move/gates.h"

namespace ballast::control {
namespace {

using catalog::Move;
using Json = nlohmann::ordered_json;

double width(Range range) {
  return static_cast<double>(static_cast<std::uint64_t>(range.last) -
                             static_cast<std::uint64_t>(range.first)) +
         1;
}

std::vector<ShardStatus> shard_status(const Fleet& fleet, const Map& map,
                                      const std::optional<Stats>& stats, const Locator& locate) {
  std::vector<ShardStatus> shards;
  double total_bytes = 0;
  double total_weight = 0;
  for (const Shard& shard : fleet.shards) {
    const Slice owned = holdings(map, shard.name, locate);
    ShardStatus status{shard, owned.ranges.ranges().size()};
    if (stats) status.bytes = estimate_bytes(*stats, owned);
    total_bytes += status.bytes.value_or(0);
    total_weight += shard.draining ? 0 : shard.weight;
    shards.push_back(std::move(status));
  }
  for (ShardStatus& status : shards) {
    if (total_bytes == 0 || status.shard.draining) continue;
    status.balance = status.bytes.value_or(0) / (total_bytes * status.shard.weight / total_weight);
  }
  return shards;
}

std::optional<double> usual_bytes_per_second(const std::vector<Move>& moves) {
  std::vector<double> rates;
  for (const Move& move : moves) {
    if (!published(move.stage) || move.estimated_bytes == 0 || move.undoes) continue;
    rates.push_back(static_cast<double>(move.estimated_bytes) /
                    std::max(move.running_for.count(), 0.001));
  }
  if (rates.empty()) return std::nullopt;
  std::sort(rates.begin(), rates.end());
  return rates[rates.size() / 2];
}

std::string waiting_for(const move::GateFacts& facts, const Fleet& fleet, const Move& move) {
  if (move.stage == Stage::done || move.stage == Stage::aborted) return "";
  if (move.deferred) return "deferred";
  if (move.paused) return "paused";
  if (move.live) return move.progress.waiting;
  if (!move.error.empty()) return "stopped: " + move.error;
  if (move.stage == Stage::ready) return "held until \"ballast cutover\"";
  if (move.stage == Stage::planned) return "not started";
  if (move.unfinished()) return "no worker; run \"ballast resume\"";
  return move::catalog_gate(facts, fleet, move, std::nullopt).value_or("\"ballast cleanup\"");
}

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace

double estimate_bytes(const Stats& stats, const Slice& slice) {
  double bytes = 0;
  for (const Range range : slice.ranges.ranges()) {
    auto measured = std::partition_point(
        stats.ranges.begin(), stats.ranges.end(),
        [range](const RangeStats& other) { return other.range.last < range.first; });
    for (; measured != stats.ranges.end() && measured->range.first <= range.last; ++measured) {
      const Range shared{std::max(range.first, measured->range.first),
                         std::min(range.last, measured->range.last)};
      bytes += measured->load.bytes * width(shared) / width(measured->range);
    }
  }
  for (const KeyStats& key : stats.keys) {
    if (!key.pinned && slice.ranges.contains(key.position)) bytes -= key.load.bytes;
    if (slice.contains(key.key, key.position)) bytes += key.load.bytes;
  }
  if (slice.ways) bytes *= static_cast<double>(slice.ways->chosen.size()) / slice.ways->count;
  return std::max(bytes, 0.0);
}

Status load_status(pg::Connection& catalog) {
  const Fleet fleet = catalog::load_fleet(catalog);
  const std::optional<Stats> stats = catalog::load_stats(catalog);
  KeySet measured;
  for (const KeyStats& key : stats ? stats->keys : std::vector<KeyStats>())
    measured.insert(key.key);
  const Map map = catalog::load_map_for(catalog, measured);
  // First, so that each move that has switched has its proof among the facts.
  const std::vector<Move> moves = catalog::load_moves(catalog);
  const move::GateFacts facts(catalog, fleet, std::nullopt);
  Status status{map.version, shard_status(fleet, map, stats, facts.locate), facts.routers};
  for (const pg::Row row : catalog.execute(
           "SELECT shard, count(*) FROM ballast.map_pin WHERE until IS NULL GROUP BY 1")) {
    for (ShardStatus& shard : status.shards) {
      if (shard.shard.name == row.view(0)) shard.pins = row.integer(1);
    }
  }
  const auto rate = usual_bytes_per_second(moves);
  for (const Move& move : moves) {
    MoveStatus entry{move, waiting_for(facts, fleet, move)};
    if (const auto proof = facts.proofs.find(move.id); proof != facts.proofs.end()) {
      entry.rows_proved = proof->second.rows;
      entry.double_reads = proof->second.double_reads;
    }
    if (rate && move.estimated_bytes > 0)
      entry.expected = Seconds(static_cast<double>(move.estimated_bytes) / *rate);
    entry.straggler = entry.expected && move.live && move.stage < Stage::ready &&
                      move.running_for > *entry.expected * 2 + Seconds(2);
    status.moves.push_back(std::move(entry));
  }
  return status;
}

Json to_json(const MoveStatus& status) {
  const Move& move = status.move;
  const catalog::Progress& progress = move.progress;
  return {{"id", move.id},
          {"stage", to_string(move.stage)},
          {"kind", to_string(move.kind)},
          {"method", to_string(move.method)},
          {"convoy", move.convoy},
          {"from", move.from},
          {"to", move.to},
          {"ranges", to_strings(move.slice.ranges)},
          {"keys", move.slice.keys},
          {"slice", move.summary()},
          {"rows_copied", progress.rows_copied},
          {"bytes_copied", progress.bytes_copied},
          {"rows_repaired", progress.rows_repaired},
          {"rows_proved", status.rows_proved},
          {"double_reads", status.double_reads},
          {"pause_ms", or_null(move.pause_ms)},
          {"progress", progress.fraction},
          {"rows_per_s", move.live ? progress.rows_per_s : 0},
          {"bytes_per_s", move.live ? progress.bytes_per_s : 0},
          {"eta_s", move.live ? or_null(progress.eta_s) : Json()},
          {"lag_bytes", move.unfinished() ? progress.lag_bytes : 0},
          {"seconds", move.running_for.count()},
          {"expected_seconds", status.expected ? Json(status.expected->count()) : Json()},
          {"straggler", status.straggler},
          {"estimated_bytes", move.estimated_bytes},
          {"paused", move.paused},
          {"deferred", move.deferred},
          {"waiting", status.waiting},
          {"error", move.error},
          {"worker", move.live ? Json(move.worker) : Json()},
          {"version", published(move.stage) ? Json(move.version) : Json()},
          {"undoes", or_null(move.undoes)},
          {"reason", move.reason}};
}

Json to_json(const Status& status) {
  Json json{{"version", status.version},
            {"shards", Json::array()},
            {"routers", Json::array()},
            {"moves", Json::array()}};
  for (const ShardStatus& shard : status.shards) {
    json["shards"].push_back({{"name", shard.shard.name},
                              {"ranges", shard.ranges},
                              {"pins", shard.pins},
                              {"bytes", shard.bytes ? Json(std::llround(*shard.bytes)) : Json()},
                              {"balance", or_null(shard.balance)},
                              {"weight", shard.shard.weight},
                              {"capacity", shard.shard.capacity_bytes},
                              {"cordoned", shard.shard.cordoned},
                              {"draining", shard.shard.draining}});
  }
  for (const catalog::RouterState& router : status.routers) {
    json["routers"].push_back({{"name", router.name},
                               {"instance", router.instance},
                               {"version", router.version},
                               {"live", router.live},
                               {"silent_s", router.silent_for.count()}});
  }
  for (const MoveStatus& move : status.moves) json["moves"].push_back(to_json(move));
  return json;
}

}  // namespace ballast::control
