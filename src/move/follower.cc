#include "move/follower.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/sql_text.h"

namespace ballast::move {

bool Copied::complete(const MovingTable& table) const {
  const auto done = [this](std::int64_t leaf) {
    return bounds.contains(leaf) && bounds.at(leaf).empty();
  };
  const auto& leaves = table.source().leaves;
  return done(0) ||
         std::ranges::all_of(leaves, [&done](const shard::Leaf& leaf) { return done(leaf.oid); });
}

std::string Copied::sql(const MovingTable& table) const {
  if (complete(table)) return "true";
  if (bounds.empty()) return "false";
  if (bounds.contains(0)) return "(" + table.between({}, bounds.at(0)) + ") IS TRUE";
  std::vector<std::string> whole_leaves;
  std::string partial;
  for (const auto& [leaf, bound] : bounds) {
    if (bound.empty()) {
      whole_leaves.push_back(std::to_string(leaf));
    } else {
      partial += fmt::format(" OR t.tableoid = '{}' AND t.ctid < '({},0)'", leaf, bound.front());
    }
  }
  // IS TRUE keeps the planner from scanning those pages instead of the identity's index.
  return fmt::format("({}{}) IS TRUE", in_leaves_sql(sql::array(whole_leaves)), partial);
}

std::vector<Stretch> Copied::among(std::vector<Stretch> leaves) const {
  if (bounds.contains(0)) return leaves;
  std::erase_if(leaves, [this](const Stretch& whole) { return !bounds.contains(whole.leaf->oid); });
  for (Stretch& whole : leaves) {
    if (const Bound& bound = bounds.at(whole.leaf->oid); !bound.empty())
      whole = pages_before(whole, bound);
  }
  return leaves;
}

std::optional<Follower> load_follower(pg::Connection& target, std::int64_t move,
                                      const std::vector<ShardedTable>& tables) {
  const std::vector<pg::Result> results = target.execute_all(fmt::format(
      "SELECT capture, applied, source_layout, target_layout, unsure, rows_repaired, identities"
      " FROM ballast.follower WHERE move = {0};"
      "SELECT table_name, leaf, bound, rows, bytes FROM ballast.copied WHERE move = {0}",
      move));
  if (results[0].empty()) return std::nullopt;
  std::map<std::string, std::size_t> index_of;
  for (const ShardedTable& table : tables) index_of.emplace(table.name.sql(), index_of.size());
  const pg::Row head = results[0][0];
  Follower follower{head.text(0),    pg::parse_lsn(head.view(1)),
                    head.text(2),    head.text(3),
                    head.text(6),    {},
                    head.integer(5), std::vector<Copied>(tables.size())};
  for (const std::string& name : head.array(4)) follower.unsure.insert(index_of.at(name));
  for (const pg::Row row : results[1]) {
    follower.copied[index_of.at(row.text(0))].bounds[row.integer(1)] = row.array(2);
    follower.volume += {row.integer(3), row.integer(4)};
  }
  return follower;
}

std::string save_follower_sql(std::int64_t move, const Follower& follower,
                              const std::vector<ShardedTable>& tables) {
  std::vector<std::string> unsure;
  unsure.reserve(follower.unsure.size());
  for (const std::size_t index : follower.unsure) unsure.push_back(tables.at(index).name.sql());
  return fmt::format(
      "INSERT INTO ballast.follower VALUES ({0}, {1}) ON CONFLICT (move) DO UPDATE"
      " SET (capture, applied, source_layout, target_layout, identities, unsure, rows_repaired) = "
      "({1});",
      move,
      fmt::format("{}, '{}', {}, {}, {}, {}, {}", sql::literal(follower.capture),
                  pg::format_lsn(follower.applied), sql::literal(follower.source_layout),
                  sql::literal(follower.target_layout), sql::literal(follower.identities),
                  sql::literal(sql::array(unsure)), follower.rows_repaired));
}

std::string save_applied_sql(std::int64_t move, pg::Lsn applied) {
  return fmt::format("UPDATE ballast.follower SET applied = '{}' WHERE move = {};",
                     pg::format_lsn(applied), move);
}

std::string count_repairs_sql(std::int64_t move, std::int64_t more_rows) {
  return fmt::format(
      "UPDATE ballast.follower SET rows_repaired = rows_repaired + {} WHERE move = {};", more_rows,
      move);
}

std::string save_copied_sql(std::int64_t move, const TableName& table, std::int64_t leaf,
                            const Bound& bound, pg::Volume more) {
  return fmt::format(
      "INSERT INTO ballast.copied AS c VALUES ({}, {}, {}, {}, {}, {})"
      " ON CONFLICT (move, table_name, leaf) DO UPDATE"
      " SET bound = excluded.bound, rows = c.rows + excluded.rows, bytes = c.bytes + "
      "excluded.bytes;",
      move, sql::literal(table.sql()), leaf, sql::literal(sql::array(bound)), more.rows,
      more.bytes);
}

std::string check_copied_sql(std::int64_t move, const TableName& table, std::int64_t leaf,
                             const Bound& bound) {
  return fmt::format("SELECT ballast.check_copied({}, {}, '{}', {});", move,
                     sql::literal(table.sql()), leaf, sql::literal(sql::array(bound)));
}

std::string forget_follower_sql(std::int64_t move) {
  return fmt::format("DELETE FROM ballast.follower WHERE move = {};", move);
}

}  // namespace ballast::move
