#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "move/job.h"

// A layout is what layout.sql says of one side of a move. Equal texts mean that nothing changed.
namespace ballast::move {

[[nodiscard]] std::string prepare_layout_sql(const Job& job, Side side);
inline constexpr const char* read_layout_sql = "EXECUTE layout;";
[[nodiscard]] std::string read_layout(Job& job, Side side);

// The leaves that had a life of their own before they were attached, or took a table's name.
[[nodiscard]] std::set<std::int64_t> adopted_leaves(const std::string& before,
                                                    const std::string& now);

struct LayoutChange {
  // The move cannot go on: says which table, and what happened to it.
  std::optional<std::string> fatal;
  // Rows of these tables may have changed unseen, for this reason.
  std::set<std::size_t> unsure;
  std::string reason;
  // Partitions that were created since, by OID.
  std::vector<std::string> new_leaves;
  // The publication or the queue's triggers were tampered with.
  bool capture_changed = false;
  bool timeline_changed = false;
};

[[nodiscard]] LayoutChange compare_layouts(const std::string& before, const std::string& now,
                                           const std::vector<ShardedTable>& tables);

}  // namespace ballast::move
