#include "control/observer.h"

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/proofs.h"
#include "catalog/stats.h"
#include "os/log.h"

namespace ballast::control {
namespace {

constexpr std::chrono::days forecast_history(30);

}  // namespace

void Observer::refresh_forecasts(pg::Connection& catalog, const Fleet& fleet) {
  std::string basis = catalog.execute("SELECT max(id) FROM ballast.measurement")[0].text(0);
  for (const Shard& shard : fleet.shards)
    basis += fmt::format(" {} {}", shard.name, shard.capacity_bytes);
  if (basis == forecasts_basis_) return;
  const std::vector<Stats> history = catalog::stats_history(catalog, forecast_history, false);
  for (const Shard& shard : fleet.shards) {
    const load::Forecast forecast = load::forecast(history, shard);
    const std::string text = describe(forecast, shard);
    if (!text.empty() && text != describe(forecasts_[shard.name], shard)) log::info("{}", text);
    forecasts_[shard.name] = forecast;
  }
  forecasts_basis_ = basis;
}

Observation Observer::look(pg::Connection& catalog) {
  Observation seen{catalog::load_fleet(catalog), catalog::load_map(catalog), load_status(catalog)};
  seen.history = catalog::map_history(catalog);
  seen.heat = catalog::load_heat(catalog);
  heat_map_.add(seen.heat, Clock::now());
  seen.heat_map = heat_map_.grid(Clock::now());
  for (const MoveStatus& status : seen.status.moves) {
    if (!before_switch(status.move.stage)) continue;
    const auto proof = catalog::latest_proof(catalog, status.move.id);
    if (proof && !proof->difference.empty()) seen.mismatched_moves.push_back(status.move.id);
  }

  refresh_forecasts(catalog, seen.fleet);
  auto routed = catalog::load_traffic(catalog);
  const bool has_routers = !routed.empty();
  for (const auto& [name, activity] : meter_.read(seen.fleet)) {
    const catalog::Traffic own{activity.transactions_per_s, 0, activity.probe_p50_ms,
                               activity.probe_p99_ms};
    seen.shards[name] = {activity, forecasts_[name], has_routers ? routed[name] : own};
  }
  return seen;
}

}  // namespace ballast::control
