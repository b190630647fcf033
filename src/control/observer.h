#pragma once

#include <map>
#include <string>
#include <vector>

#include "catalog/heat.h"
#include "catalog/maps.h"
#include "control/activity.h"
#include "control/status.h"
#include "load/forecast.h"
#include "load/heat_map.h"

namespace ballast::control {

// All that the dashboard and the metrics show of one moment.
struct Observation {
  struct ShardView {
    Activity activity;
    load::Forecast forecast;
    // As routers see it; with no router, the server's transactions and ballast's probe.
    catalog::Traffic traffic;
  };

  Fleet fleet;
  Map map;
  Status status;
  std::map<std::string, ShardView> shards;
  std::vector<std::int64_t> mismatched_moves;
  catalog::StoredHeat heat;
  load::HeatMap::Grid heat_map;
  std::vector<catalog::MapVersion> history;
};

// Remembers what takes several looks: rates, and heat over time. For one thread.
class Observer {
 public:
  [[nodiscard]] Observation look(pg::Connection& catalog);

 private:
  void refresh_forecasts(pg::Connection& catalog, const Fleet& fleet);

  ActivityMeter meter_;
  load::HeatMap heat_map_;
  std::string forecasts_basis_;
  std::map<std::string, load::Forecast> forecasts_;
};

}  // namespace ballast::control
