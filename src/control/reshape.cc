#include "control/reshape.h"

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "control/stats.h"
#include "plan/reshape.h"
#include "plan/schemes.h"

namespace ballast::control {

Reshaped publish_spans(pg::Connection& catalog, const Map& current, std::vector<Span> spans,
                       const std::string& why) {
  Reshaped change{current.version};
  if (spans == current.spans) return change;
  std::ranges::set_difference(current.spans, spans, std::back_inserter(change.removed));
  std::ranges::set_difference(spans, current.spans, std::back_inserter(change.added));
  const Map next{++change.version, std::move(spans), current.pins, current.stamps, current.salts};
  pg::Transaction transaction(catalog);
  catalog::publish_map(catalog, current, next, why);
  transaction.commit();
  return change;
}

Reshaped follow_placement(pg::Connection& catalog) {
  const Fleet fleet = catalog::load_fleet(catalog);
  const Stats stats =
      plan::reshapes(fleet.settings) ? current_stats(catalog, fleet_vitals(fleet)) : Stats{};
  const Map map = catalog::load_map(catalog);
  return publish_spans(catalog, map, plan::reshape(map.spans, stats.ranges, fleet.settings),
                       "followed the placement " + fleet.settings.text(plan::placement_setting));
}

}  // namespace ballast::control
