#include "web/documents.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "control/hot_report.h"
#include "plan/simulate.h"

namespace ballast::web {
namespace {

using Json = nlohmann::ordered_json;
using control::Observation;

constexpr std::size_t most_listed = 100;  // Of moves, and of map versions.
constexpr std::int64_t simulated_keys = 50'000;

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json shards_json(const Observation& seen) {
  double weights = 0;
  for (const Shard& shard : seen.fleet.shards) weights += shard.draining ? 0 : shard.weight;
  Json shards = Json::array();
  for (const control::ShardStatus& status : seen.status.shards) {
    const Shard& shard = status.shard;
    const auto found = seen.shards.find(shard.name);
    if (found == seen.shards.end()) continue;
    const auto& [activity, forecast, traffic] = found->second;
    shards.push_back({{"name", shard.name},
                      {"up", activity.up},
                      {"cordoned", shard.cordoned},
                      {"draining", shard.draining},
                      {"fair_share", shard.draining || weights == 0 ? 0 : shard.weight / weights},
                      {"bytes", status.bytes.value_or(0)},
                      {"capacity_bytes", shard.capacity_bytes},
                      {"requests_per_s", traffic.requests_per_s},
                      {"p99_ms", traffic.p99_ms > 0 ? Json(traffic.p99_ms) : Json()},
                      {"full_in_s", forecast.full_in ? Json(forecast.full_in->count()) : Json()},
                      {"forecast", describe(forecast, shard)}});
  }
  return shards;
}

// Running moves first, then those that wait their turn, then the past from the latest back.
Json moves_json(std::vector<control::MoveStatus> moves) {
  const auto open = [](const catalog::Move& move) {
    return move.unfinished() || move.stage == Stage::cleaning;
  };
  std::ranges::sort(moves, {}, [&](const control::MoveStatus& status) {
    const catalog::Move& move = status.move;
    return std::tuple(!open(move), move.stage == Stage::planned, open(move) ? move.id : -move.id);
  });
  moves.resize(std::min(moves.size(), most_listed));
  Json list = Json::array();
  for (const control::MoveStatus& status : moves) {
    Json item = to_json(status);
    item.erase("ranges");
    item.erase("keys");
    item["slice"] = summarize(status.move.slice);
    item["can_pause"] = open(status.move);
    item["can_abort"] = before_switch(status.move.stage);
    list.push_back(std::move(item));
  }
  return list;
}

Json heat_map_json(const Observation& seen) {
  Json rows = Json::array();
  for (const Range range : seen.heat_map.rows) {
    rows.push_back({{"range", to_string(range)}, {"shard", span_at(seen.map, range.first).shard}});
  }
  Json columns = Json::array();
  for (load::HeatMap::Column column : seen.heat_map.columns) {
    for (double& rate : column.requests_per_s) rate = std::round(rate * 100) / 100;
    columns.push_back({{"age_s", column.age.count()}, {"requests_per_s", column.requests_per_s}});
  }
  return {{"rows", std::move(rows)}, {"columns", std::move(columns)}};
}

Json proposal_json(const control::Proposal& proposal) {
  Json shards = Json::array();
  for (const plan::Balance& balance : proposal.plan.balance) {
    shards.push_back({{"name", balance.shard},
                      {"before", balance.before.bytes},
                      {"after", balance.after.bytes}});
  }
  return {{"id", proposal.id},
          {"moves", proposal.plan.moves.size()},
          {"bytes", proposal.plan.bytes},
          {"minimum_bytes", proposal.plan.minimum_bytes},
          {"shards", std::move(shards)}};
}

Json history_json(const std::vector<catalog::MapVersion>& versions) {
  Json list = Json::array();
  for (auto entry = versions.rbegin(); entry != versions.rend() && list.size() < most_listed;
       ++entry) {
    list.push_back({{"version", entry->version},
                    {"created_at", entry->created_at},
                    {"who", entry->who},
                    {"why", entry->why}});
  }
  return list;
}

}  // namespace

std::string state_json(const control::Service::View& view) {
  const Observation& seen = *view.observation;
  return text_of(
      {{"fleet", seen.fleet.id},
       {"version", seen.status.version},
       {"problem", view.problem},
       {"routers", std::ranges::count(seen.status.routers, true, &catalog::RouterState::live)},
       {"autopilot", view.pilot.state},
       {"shards", shards_json(seen)},
       {"moves", moves_json(seen.status.moves)},
       {"hot", control::hot_report(seen.fleet, seen.map, seen.heat, {})},
       {"heat_map", heat_map_json(seen)},
       {"proposal", view.pilot.proposal ? proposal_json(*view.pilot.proposal) : Json()},
       {"history", history_json(seen.history)}});
}

std::string comparison_json(int from, int to) {
  const auto outcomes =
      plan::simulate({.from = from, .to = to, .keys = plan::generated_keys(simulated_keys)});
  Json schemes = Json::array();
  for (const plan::Outcome& outcome : outcomes) {
    schemes.push_back({{"scheme", outcome.scheme},
                       {"moved", static_cast<double>(outcome.moved) / simulated_keys},
                       {"minimum", static_cast<double>(outcome.minimum) / simulated_keys},
                       {"largest", outcome.fullest()}});
  }
  return text_of({{"keys", simulated_keys}, {"schemes", std::move(schemes)}});
}

std::string error_json(const Error& error) {
  return text_of(
      {{"error", {{"message", error.what()}, {"detail", error.detail()}, {"hint", error.hint()}}}});
}

}  // namespace ballast::web
