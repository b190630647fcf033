#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "move/chunker.h"
#include "pg/copy.h"
#include "pg/durability.h"

namespace ballast::move {

// How far one table has been copied. Leaf 0 stands for the whole table, by identity.
struct Copied {
  std::map<std::int64_t, Bound> bounds;  // By leaf. An empty bound means that all is copied.

  [[nodiscard]] bool complete(const MovingTable& table) const;
  // The condition, on the source, that a row is among those copied so far.
  [[nodiscard]] std::string sql(const MovingTable& table) const;
  // What is left of stretches of whole leaves without the pages that are known not to be copied.
  [[nodiscard]] std::vector<Stretch> among(std::vector<Stretch> leaves) const;
};

// The target's record of how far it has followed the source: ballast.follower and ballast.copied.
struct Follower {
  std::string capture;  // Names one unbroken stretch of capture. Empty while there is none.
  pg::Lsn applied = 0;
  std::string source_layout;
  std::string target_layout;
  std::string identities;
  std::set<std::size_t> unsure;  // Tables that may differ until they are reconciled.
  std::int64_t rows_repaired = 0;
  std::vector<Copied> copied;
  pg::Volume volume;

  std::string& layout(Side side) { return side == Side::source ? source_layout : target_layout; }
};

[[nodiscard]] std::optional<Follower> load_follower(pg::Connection& target, std::int64_t move,
                                                    const std::vector<ShardedTable>& tables);

// Statements for a transaction that has checked the claim.
[[nodiscard]] std::string save_follower_sql(std::int64_t move, const Follower& follower,
                                            const std::vector<ShardedTable>& tables);
[[nodiscard]] std::string save_applied_sql(std::int64_t move, pg::Lsn applied);
[[nodiscard]] std::string count_repairs_sql(std::int64_t move, std::int64_t more_rows);
[[nodiscard]] std::string save_copied_sql(std::int64_t move, const TableName& table,
                                          std::int64_t leaf, const Bound& bound, pg::Volume more);
// Fails with `timed_out`, which starts a new attempt, unless the target's record ends at `bound`.
[[nodiscard]] std::string check_copied_sql(std::int64_t move, const TableName& table,
                                           std::int64_t leaf, const Bound& bound);
[[nodiscard]] std::string forget_follower_sql(std::int64_t move);

}  // namespace ballast::move
