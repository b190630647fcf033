#include "move/whole/reached.h"

#include <set>

#include "shard/leaf_reach.h"

namespace ballast::move {

std::vector<Stretch> reached_pages(const Legs& legs, Side side, const MovingTable& table,
                                   const shard::Table& described) {
  std::vector<Stretch> stretches = by_pages(table, described);
  if (legs.front()->job.move().kind != catalog::Kind::slice || !described.partitioned)
    return stretches;
  std::set<std::int64_t> reached;
  for (const Leg* const leg : legs) {
    Job& job = leg->job;
    for (const auto& [leaf, reach] : shard::leaf_reach(
             job.control(side), described, job.fleet().key, job.cargo().end(side).slice)) {
      if (reach != shard::Reach::none) reached.insert(leaf);
    }
  }
  std::erase_if(stretches, [&reached](const Stretch& stretch) {
    return !reached.contains(stretch.leaf->oid);
  });
  return stretches;
}

}  // namespace ballast::move
