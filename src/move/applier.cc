#include "move/applier.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/fault.h"

namespace ballast::move {
namespace {

// Where nothing is copied yet no row can be out of date, and an unsure table is compared anyway.
Legs following(Legs legs, std::size_t table) {
  std::erase_if(legs, [table](const Leg* leg) {
    return leg->follower.copied[table].bounds.empty() ||
           (leg->follower.unsure.contains(table) && !leg->reconciling.contains(table));
  });
  return legs;
}

}  // namespace

pg::Volume refetch(Lane& lane, const Legs& legs, std::size_t index, const MovingTable& shared,
                   const Batch& batch, bool replace) {
  const bool alone = legs.size() == 1;
  const MovingTable& table = alone ? legs.front()->tables[index] : shared;
  const std::string copied = alone ? legs.front()->follower.copied[index].sql(table)
                                   : route_sql(legs, index, true) + " IS NOT NULL";
  const auto deletion = [&](const Leg& leg) {
    return replace ? leg.tables[index].delete_among(batch) + ";" : "";
  };
  pg::Volume total;
  for (const pg::Volume volume : carry(
           lane, legs, index,
           fmt::format("{} WHERE {} AND {}", table.from(), table.among(batch), copied), deletion)) {
    total += volume;
  }
  return total;
}

void Applier::begin_on(Changes& changes) {
  for (std::size_t index = 0; index < shared_.size(); ++index)
    apply(index, changes.rows[index], false);
  os::fault_point("round-partly-applied");
}

void Applier::finish(Changes& changes) {
  for (std::size_t index = 0; index < shared_.size(); ++index)
    apply(index, changes.rows[index], true);
  for (std::size_t index = 0; index < shared_.size(); ++index) {
    for (Leg* const leg : following(legs_, index)) probe(*leg, index, changes.rows[index]);
  }
  os::fault_point("round-applied");
}

void Applier::apply(std::size_t index, IdentitySet& rows, bool complete) {
  Legs followers = following(legs_, index);
  if (followers.empty() || rows.settle() == 0) return;
  const auto withholds = [index](const Leg* leg) { return leg->withheld.contains(index); };
  const auto copy = [&](bool replace, std::size_t since) {
    rows.each_batch(
        [&](const Batch& batch) {
          refetch(lane_, followers, index, shared_[index], batch, replace);
        },
        since);
  };
  const std::size_t handled = std::exchange(marks_[index], rows.mark());
  const bool all_at_once = complete && handled == 0 && rows.fits_one_batch();
  if (std::ranges::none_of(followers, withholds) && (all_at_once || !may_clash(followers, index))) {
    copy(true, handled);
    return;
  }

  // All deletes come first, or a unique value that moved between two rows would clash.
  rows.each_batch(
      [&](const Batch& batch) {
        on_targets(lane_, followers,
                   [&](const Leg& leg) { return leg.tables[index].delete_among(batch); });
      },
      handled);
  if (!complete) return;
  for (const Leg* const leg : followers) {
    if (withholds(leg)) leg->withhold(index, rows);
  }
  std::erase_if(followers, withholds);
  // One row may be in two batches, under identities that are equal but spelt differently.
  if (!followers.empty())
    copy(!rows.fits_one_batch() && !shared_[index].identity_has_one_spelling(), 0);
}

// Asked in each round, since a rebuild or a migration adds indexes as the move goes.
bool Applier::may_clash(const Legs& followers, std::size_t index) {
  const auto [known, is_new] = may_clash_.try_emplace(index);
  if (!is_new) return known->second;
  const auto clashes = [&](const Leg* leg) {
    const std::vector<shard::Table> now =
        shard::describe_tables(lane_.target(leg->job), {leg->job.tables(Side::target)[index]});
    return leg->tables[index].rows_may_clash_in(now.front());
  };
  return known->second = std::ranges::any_of(followers, clashes);
}

// From the proof on, each change must keep the constraints that the proof found whole.
void Applier::probe(Leg& leg, std::size_t index, const IdentitySet& rows) {
  if (!leg.constraints.any(index) || leg.job.move().stage < Stage::verifying ||
      !leg.follower.unsure.empty() || !leg.all_copied()) {
    return;
  }
  const MovingTable& table = leg.tables[index];
  rows.each_batch([&](const Batch& batch) {
    if (const auto violation =
            leg.constraints.violation(lane_.target(leg.job), index, table,
                                      table.from(Side::target) + " WHERE " + table.among(batch))) {
      throw Error(ErrorKind::mismatch, *violation, "",
                  "Mend that row or its counterpart, or abort the move.");
    }
  });
}

}  // namespace ballast::move
