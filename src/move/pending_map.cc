#include "move/pending_map.h"

#include <fmt/core.h>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "catalog/maps.h"
#include "catalog/rekeys.h"
#include "core/sql_text.h"
#include "move/settings.h"
#include "os/fault.h"
#include "pg/durability.h"

namespace ballast::move {
namespace {

void write_map(pg::Connection& catalog, const catalog::Move& move) {
  if (move.kind == catalog::Kind::rekey) {
    catalog::publish_rekey(catalog, catalog::load_rekey(catalog, move.plan), move.reason);
    return;
  }
  const Map current = catalog::load_map_for(catalog, move.slice.keys);
  catalog::publish_map(
      catalog, current, after_move(current, move.id, move.slice, move.from, move.to),
      fmt::format("move {}: {} from {} to {}{}{}", move.id, summarize(move.slice), move.from,
                  move.to, move.reason.empty() ? "" : ": ", move.reason));
}

}  // namespace

PendingMap::PendingMap(const std::vector<Job*>& jobs, const std::string& seal)
    : job_(*jobs.front()),
      transaction_(job_.catalog()),
      version_(catalog::lock_fleet(job_.catalog()) + 1) {
  pg::Connection& catalog = job_.catalog();
  for (Job* const job : jobs) {
    job->claim().update_in(catalog,
                           {Stage::copying, Stage::verifying, Stage::ready, Stage::switching},
                           fmt::format("stage = 'switched', version = {}, seal = {},"
                                       " switched_at = clock_timestamp(), error = ''",
                                       version_, sql::literal(seal)));
  }
  write_map(catalog, job_.move());
  // The fleet stays locked for as long as a cutover may take, and no longer.
  catalog.execute(fmt::format(
      "SET LOCAL idle_in_transaction_session_timeout = {}",
      whole_milliseconds(job_.settings().duration(setting::pause_limit) * 4 + Seconds(1))));
}

void PendingMap::publish() {
  pg::execute_durably(job_.catalog(), "COMMIT", 0, job_.wait_limit());
  os::fault_point("map-published");
}

}  // namespace ballast::move
