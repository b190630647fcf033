#include "move/leg.h"

#include <fmt/core.h>

namespace ballast::move {

bool Leg::all_copied() const {
  for (std::size_t index = 0; index < tables.size(); ++index) {
    if (!follower.copied[index].complete(tables[index])) return false;
  }
  return true;
}

bool Leg::comparison_proves(std::size_t table) const {
  return follower.copied[table].complete(tables[table]) && !constraints.any(table);
}

void Leg::report_volume() const {
  job.claim().report([this](catalog::Progress& progress) {
    progress.rows_copied = follower.volume.rows + follower.rows_repaired;
    progress.bytes_copied = follower.volume.bytes;
    progress.rows_repaired = follower.rows_repaired;
  });
}

void Leg::save(const std::string& more_statements) const {
  job.control(Side::target)
      .execute(job.begin_changes(Side::target) +
               save_follower_sql(job.move().id, follower, job.tables()) + more_statements +
               "COMMIT");
}

std::vector<MovingTable> shared_tables(const Legs& legs) {
  std::vector<MovingTable> tables = legs.front()->tables;
  for (std::size_t index = 0; index < tables.size(); ++index) {
    for (std::size_t leg = 1; leg < legs.size(); ++leg)
      tables[index].widen(legs[leg]->tables[index]);
  }
  return tables;
}

std::string route_sql(const Legs& legs, std::size_t table, bool only_copied) {
  std::string cases;
  for (std::size_t place = 0; place < legs.size(); ++place) {
    const MovingTable& moving = legs[place]->tables[table];
    cases +=
        fmt::format(" WHEN {} AND {} THEN {}", moving.in_slice(),
                    only_copied ? legs[place]->follower.copied[table].sql(moving) : "true", place);
  }
  return "(CASE" + cases + " END)::smallint";
}

std::vector<pg::Volume> carry(Lane& lane, const Legs& legs, std::size_t table,
                              const std::string& from_where,
                              const std::function<std::string(const Leg&)>& before,
                              const std::function<void(pg::Volume)>& passed) {
  std::vector<pg::Sink> sinks;
  // It lists the columns for all, so that they are in one order.
  const MovingTable& first = legs.front()->tables[table];
  for (const Leg* const leg : legs) {
    sinks.push_back({&lane.target(leg->job),
                     before(*leg) + first.copy_into(leg->tables[table].target().name.sql())});
  }
  if (legs.size() == 1) {
    return {pg::pipe_copy(lane.source(), first.copy_out(from_where), *sinks[0].target,
                          sinks[0].copy_in, passed)};
  }
  return pg::fan_copy(lane.source(), first.copy_out(from_where, route_sql(legs, table)),
                      first.binary(), sinks, passed);
}

std::vector<pg::Result> on_targets(Lane& lane, const Legs& legs,
                                   const std::function<std::string(Leg&)>& statements) {
  std::vector<pg::Connection*> asked;
  for (Leg* const leg : legs) {
    if (const std::string sql = statements(*leg); !sql.empty())
      asked.emplace_back(&lane.target(leg->job))->send(sql);
  }
  std::vector<pg::Result> results;
  results.reserve(asked.size());
  for (pg::Connection* const target : asked) results.push_back(std::move(target->receive().back()));
  return results;
}

}  // namespace ballast::move
