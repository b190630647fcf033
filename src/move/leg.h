#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "catalog/proofs.h"
#include "move/constraints.h"
#include "move/follower.h"
#include "move/lanes.h"

namespace ballast::move {

// Of whole tables, by their places in a leg.
using TableDigests = std::map<std::size_t, catalog::ComparedChunk>;

// One move's target, as it follows the source during one attempt.
struct Leg {
  Job& job;
  std::vector<MovingTable> tables;
  Follower follower;
  ConstraintProbes constraints;
  // Rounds leave unsure tables alone until they are being reconciled.
  std::set<std::size_t> reconciling;
  // Rounds only delete the changed rows of these, and hand them to `withhold`. Stale rows could
  // clash with them.
  std::set<std::size_t> withheld;
  std::function<void(std::size_t table, const IdentitySet&)> withhold;
  // Tables that reconciling found equal after its repairs, and how long that took. The proof need
  // not read them again.
  TableDigests compared;
  Seconds compared_in{};

  [[nodiscard]] bool all_copied() const;
  // Equal digests are all that the table's proof needs.
  [[nodiscard]] bool comparison_proves(std::size_t table) const;
  void report_volume() const;
  // Stores the follower on the target, durably there.
  void save(const std::string& more_statements = {}) const;
};

using Legs = std::vector<Leg*>;

// The first leg's tables, each widened to the rows of all.
[[nodiscard]] std::vector<MovingTable> shared_tables(const Legs& legs);

// An SQL expression for the place in `legs` of the leg that has the row `t` of that table, or NULL.
// With `only_copied`, a leg has a row only if its copy has come that far.
[[nodiscard]] std::string route_sql(const Legs& legs, std::size_t table, bool only_copied = false);

// Copies the rows of `from_where` to their legs' targets, reading them once. Each row must have a
// leg. Each target first runs its statements `before`. Gives what each one stored.
std::vector<pg::Volume> carry(Lane& lane, const Legs& legs, std::size_t table,
                              const std::string& from_where,
                              const std::function<std::string(const Leg&)>& before,
                              const std::function<void(pg::Volume)>& passed = {});

// Runs a leg's statements on its target, all at once, and gives each one's last result. A leg
// whose statements are empty is left out.
std::vector<pg::Result> on_targets(Lane& lane, const Legs& legs,
                                   const std::function<std::string(Leg&)>& statements);

}  // namespace ballast::move
