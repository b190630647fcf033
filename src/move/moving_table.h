#pragma once

#include <string>
#include <vector>

#include "core/slice.h"
#include "move/identity_set.h"
#include "move/side.h"
#include "shard/table.h"

namespace ballast::move {

// Values of a table's ordered columns, or one page number. Empty is open-ended.
using Bound = std::vector<std::string>;

// One table of a move, and all the SQL about its rows. That SQL calls the table `t`.
class MovingTable {
 public:
  // `rows` is the condition for the rows that move, and `reachable` says that an index on the key
  // could serve it. Fails with `refused` if the two tables differ in their columns.
  MovingTable(shard::Table source, shard::Table target, std::string rows, bool reachable);

  // Takes in the rows that another move carries from the same table.
  void widen(const MovingTable& other);

  [[nodiscard]] const shard::Table& source() const { return source_; }
  [[nodiscard]] const shard::Table& target() const { return target_; }
  [[nodiscard]] std::string name() const { return source_.name.display(); }
  [[nodiscard]] const std::vector<shard::Column>& identity() const { return identity_; }
  [[nodiscard]] bool identity_is_unique() const { return unique_; }
  // That table has a constraint that two rows of different identities could break together.
  [[nodiscard]] bool rows_may_clash_in(const shard::Table& target) const;
  // Equal identities have equal text, unlike 1.0 and 1.00.
  [[nodiscard]] bool identity_has_one_spelling() const;
  // The leading identity columns that an index holds and both servers order alike, if any.
  [[nodiscard]] const std::vector<shard::Column>& ordered() const { return ordered_; }
  // The key is the first of those.
  [[nodiscard]] bool ordered_by_key() const {
    return !ordered_.empty() && ordered_.front().name == source_.sole_column();
  }
  [[nodiscard]] bool key_is_indexed() const;
  // An index on the key can find the slice.
  [[nodiscard]] bool index_reaches_slice() const { return reachable_ && key_is_indexed(); }

  [[nodiscard]] std::string key() const;
  // The row's identity, as an array of text.
  [[nodiscard]] std::string identity_array() const;
  [[nodiscard]] std::string from(Side side = Side::source) const;
  // I3: the row is in the slice. The second form keeps the planner from scanning by the slice.
  [[nodiscard]] const std::string& in_slice() const { return slice_sql_; }
  [[nodiscard]] std::string in_slice_unindexed() const {
    return "coalesce(" + slice_sql_ + ", false)";
  }
  // The row is in the slice and has one of the batch's identities.
  [[nodiscard]] std::string among(const Batch& batch) const;
  // The row comes after one bound and no later than the other.
  [[nodiscard]] std::string between(const Bound& after, const Bound& through) const;
  // The row comes after the bound, and shares its first value. For two ordered columns or more.
  [[nodiscard]] std::string rest_of_first_value(const Bound& after) const;

  [[nodiscard]] std::string delete_among(const Batch& batch) const;
  [[nodiscard]] bool binary() const { return binary_; }
  // `route`, if given, comes before the columns: see pg::fan_copy().
  [[nodiscard]] std::string copy_out(const std::string& from_where,
                                     const std::string& route = {}) const;
  // `frozen` needs a table that the transaction itself has created.
  [[nodiscard]] std::string copy_into(const std::string& table, bool frozen = false) const;
  // The columns that a copy carries: all but the generated ones.
  [[nodiscard]] const std::vector<shard::Column>& stored() const { return stored_; }
  // All columns by name, in a form that is the same on both servers.
  [[nodiscard]] std::string row_value() const;
  [[nodiscard]] std::string row_hash() const;

 private:
  [[nodiscard]] std::string format_option() const { return binary_ ? " (FORMAT binary)" : ""; }

  shard::Table source_;
  shard::Table target_;
  std::string slice_sql_;
  bool reachable_;
  std::vector<shard::Column> stored_;
  std::vector<shard::Column> identity_;
  std::vector<shard::Column> ordered_;
  bool unique_ = false;
  bool binary_ = true;
};

// The row is in one of these leaves, given as the text of an array of OIDs.
[[nodiscard]] std::string in_leaves_sql(const std::string& oids);

// `t."a", t."b"`
[[nodiscard]] std::string column_list(const std::vector<shard::Column>& columns,
                                      const std::string& prefix = "t.");

}  // namespace ballast::move
