#include "catalog/plans.h"

namespace ballast::catalog {

void save_plan(pg::Connection& catalog, const std::string& id, const std::string& document) {
  catalog.query("INSERT INTO ballast.plan (id, document) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                {id, document});
}

std::optional<std::string> load_latest_plan(pg::Connection& catalog) {
  const pg::Result found = catalog.execute(
      "SELECT document FROM ballast.move m JOIN ballast.plan p ON p.id = m.plan"
      " ORDER BY m.id DESC LIMIT 1");
  return found.empty() ? std::nullopt : std::optional(found[0].text(0));
}

}  // namespace ballast::catalog
