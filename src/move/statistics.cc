#include "move/statistics.h"

#include "core/table_arrays.h"
#include "core/text.h"
#include "os/parallel.h"
#include "pg/maintenance.h"

namespace ballast::move {

std::future<void> analyze_grown(const Legs& legs) {
  std::vector<std::pair<const Job*, std::string>> due;
  for (const Leg* const leg : legs) {
    Job& job = leg->job;
    const pg::Result grown = job.control(Side::target)
                                 .query(R"(
      SELECT listed.target FROM unnest($2::text[], $3::text[]) listed(source, target)
      JOIN ballast.copied c ON c.table_name = listed.source
      JOIN pg_class t ON t.oid = to_regclass(listed.target)
      WHERE c.move = $1 GROUP BY 1, t.reltuples
      HAVING sum(c.rows) > 1000 AND sum(c.rows) > t.reltuples / 4)",
                                        {job.move().id, names_array(job.tables()),
                                         names_array(job.tables(Side::target))});
    if (!grown.empty()) due.emplace_back(&job, join(grown.column(0), ", "));
  }
  return std::async(std::launch::async, [due, gently = !legs.front()->job.throttle().has_room()] {
    os::in_parallel(due.size(), [&](std::size_t index) {
      pg::Connection target = due[index].first->connect(Side::target);
      if (gently) target.execute("SET vacuum_cost_delay = '4ms'; SET vacuum_cost_limit = 20");
      pg::maintain(target, "ANALYZE (SKIP_LOCKED) " + due[index].second);
    });
  });
}

}  // namespace ballast::move
