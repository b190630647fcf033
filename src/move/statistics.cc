#include "move/statistics.h"

#include "core/table_arrays.h"
#include "core/text.h"
#include "os/parallel.h"
#include "pg/maintenance.h"

namespace ballast::move {
namespace {

constexpr std::int64_t few_rows = 1000;  // They change no plan.

// Analyzing a partitioned table reads every partition, so that is only for one that is mostly new.
constexpr const char* grown_sql = R"(
  WITH filled AS (
    SELECT t.oid, sum(c.rows) > t.reltuples * CASE t.relkind WHEN 'p' THEN 4 ELSE 0.25 END AS whole
    FROM unnest($2::text[], $3::text[]) listed(source, target)
    JOIN ballast.copied c ON c.table_name = listed.source
    JOIN pg_class t ON t.oid = to_regclass(listed.target)
    WHERE c.move = $1 GROUP BY t.oid HAVING sum(c.rows) > $4)
  SELECT oid::regclass FROM filled WHERE whole
  UNION ALL
  SELECT relid FROM filled, pg_partition_tree(filled.oid)
  JOIN pg_class leaf ON leaf.oid = relid JOIN pg_namespace n ON n.oid = leaf.relnamespace,
    LATERAL (SELECT pg_relation_size(relid) / current_setting('block_size')::int AS pages) size
  WHERE NOT whole AND isleaf AND pages > 10 AND (pages > leaf.relpages * 1.25 OR NOT EXISTS (
    SELECT FROM pg_stats WHERE schemaname = n.nspname AND tablename = leaf.relname)))";

}  // namespace

std::future<void> analyze_grown(const Legs& legs) {
  return std::async(std::launch::async, [legs, gently = !legs.front()->job.throttle().has_room()] {
    os::in_parallel(legs.size(), [&](std::size_t index) {
      if (legs[index]->follower.volume.rows <= few_rows) return;
      const Job& job = legs[index]->job;
      pg::Connection target = job.connect(Side::target);
      const pg::Result grown =
          target.query(grown_sql, {job.move().id, names_array(job.tables()),
                                   names_array(job.tables(Side::target)), few_rows});
      if (grown.empty()) return;
      if (gently) target.execute("SET vacuum_cost_delay = '4ms'; SET vacuum_cost_limit = 20");
      pg::maintain(target, "ANALYZE (SKIP_LOCKED) " + join(grown.column(0), ", "));
    });
  });
}

}  // namespace ballast::move
