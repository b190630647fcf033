#include "move/moving_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"
#include "move/row_hash.h"

namespace ballast::move {
namespace {

using shard::Column;

std::string reference(const Column& column) { return "t." + sql::identifier(column.name); }

void require_same_columns(const shard::Table& source, const shard::Table& target) {
  const auto refuse = [&source](const std::string& problem) {
    return Error(ErrorKind::refused,
                 fmt::format("cannot move table \"{}\": {}", source.name.display(), problem), "",
                 R"(Make it the same on both shards; "ballast check" lists what differs.)");
  };
  if (source.oid == 0 || target.oid == 0) throw refuse("it is missing");
  for (const auto& [one, other] : {std::pair(&source, &target), std::pair(&target, &source)}) {
    for (const Column& column : one->columns) {
      const Column* const twin = other->column(column.name);
      if (twin == nullptr || twin->type != column.type ||
          twin->generated.empty() != column.generated.empty()) {
        throw refuse(fmt::format("column \"{}\" differs between the shards", column.name));
      }
    }
  }
}

std::string compared(const std::vector<Column>& columns, std::size_t first, const char* operation,
                     const Bound& bound) {
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (std::size_t index = first; index < columns.size(); ++index) {
    names.push_back(reference(columns[index]));
    values.push_back(sql::literal(bound.at(index)));
  }
  return fmt::format("({}) {} ({})", join(names, ", "), operation, join(values, ", "));
}

}  // namespace

// In this form the planner expects all rows. Otherwise it weighs each OID for each partition.
std::string in_leaves_sql(const std::string& oids) {
  return fmt::format("(nullif(t.tableoid = ANY ({}), false) IS NOT NULL)", sql::literal(oids));
}

std::string column_list(const std::vector<Column>& columns, const std::string& prefix) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const Column& column : columns) names.push_back(prefix + sql::identifier(column.name));
  return join(names, ", ");
}

MovingTable::MovingTable(shard::Table source, shard::Table target, std::string rows, bool reachable)
    : source_(std::move(source)),
      target_(std::move(target)),
      slice_sql_(std::move(rows)),
      reachable_(reachable) {
  require_same_columns(source_, target_);
  for (const Column& column : source_.columns) {
    if (column.generated.empty()) stored_.push_back(column);
    binary_ = binary_ && column.portable;
  }
  const std::vector<std::string> names = shard::row_identity(source_);
  for (const std::string& name : names) identity_.push_back(*source_.column(name));
  // The copy sorts by the identity, which a server compares fastest at the front of a row.
  std::ranges::stable_partition(stored_, [&names](const Column& column) {
    return std::ranges::contains(names, column.name);
  });
  for (const shard::Index& index : source_.indexes) {
    unique_ = unique_ || (index.unique && index.columns == names);
    const auto shared =
        std::mismatch(names.begin(), names.end(), index.columns.begin(), index.columns.end())
            .first -
        names.begin();
    while (std::ssize(ordered_) < shared) {
      const Column& next = identity_[ordered_.size()];
      if (next.ordering.empty() || next.ordering != target_.column(next.name)->ordering) break;
      ordered_.push_back(next);
    }
  }
}

void MovingTable::widen(const MovingTable& other) {
  slice_sql_ = fmt::format("({} OR {})", slice_sql_, other.slice_sql_);
  reachable_ = false;
}

bool MovingTable::rows_may_clash_in(const shard::Table& target) const {
  const std::vector<std::string> names = shard::row_identity(source_);
  const bool on_identity = std::ranges::any_of(target.indexes, [&names](const auto& index) {
    return index.unique && index.columns == names;
  });
  return std::ranges::any_of(target.leaves, [on_identity](const shard::Leaf& leaf) {
    return leaf.unique_indexes > (on_identity ? 1 : 0);
  });
}

bool MovingTable::identity_has_one_spelling() const {
  static const std::set<std::string> exact{"int2",      "int4",        "int8", "uuid",    "date",
                                           "timestamp", "timestamptz", "text", "varchar", "bytea"};
  return std::ranges::all_of(identity_, [](const Column& column) {
    return column.portable && exact.contains(column.base_type) && !column.nondeterministic;
  });
}

bool MovingTable::key_is_indexed() const {
  return std::ranges::any_of(source_.indexes, [this](const auto& index) {
    return index.columns.front() == source_.sole_column();
  });
}

std::string MovingTable::key() const { return source_.key_sql("t."); }

std::string MovingTable::identity_array() const {
  std::vector<std::string> texts;
  texts.reserve(identity_.size());
  for (const Column& column : identity_) texts.push_back("format('%s', " + reference(column) + ")");
  return "ARRAY[" + join(texts, ", ") + "]";
}

std::string MovingTable::from(Side side) const {
  return "FROM " + (side == Side::source ? source_ : target_).name.sql() + " t";
}

std::string MovingTable::among(const Batch& batch) const {
  const auto has_array_type = [](const Column& column) {
    return column.portable && !column.base_type.starts_with('_');
  };
  if (identity_.size() == 1 && has_array_type(identity_.front())) {
    return fmt::format("{} = ANY ({}) AND {}", reference(identity_.front()),
                       sql::literal(batch.front()), in_slice_unindexed());
  }
  std::vector<std::string> columns;
  std::vector<std::string> tests;
  for (std::size_t index = 0; index < identity_.size(); ++index) {
    const Column& column = identity_[index];
    columns.push_back(fmt::format("unnest({}::{}[]) AS c{}", sql::literal(batch.at(index)),
                                  has_array_type(column) ? column.base : "text", index));
    tests.push_back(fmt::format("{0}::{3} {1} u.c{2}::{3}", reference(column), column.equals, index,
                                column.base));
  }
  return fmt::format("EXISTS (SELECT FROM (SELECT {}) u WHERE {}) AND {}", join(columns, ", "),
                     join(tests, " AND "), in_slice_unindexed());
}

std::string MovingTable::between(const Bound& after, const Bound& through) const {
  // A B-tree stops at a row comparison's first column only, so shared values become equalities.
  std::vector<std::string> tests;
  std::size_t shared = 0;
  for (; shared + 1 < std::min(after.size(), through.size()) && after[shared] == through[shared];
       ++shared) {
    tests.push_back(reference(ordered_[shared]) + " = " + sql::literal(after[shared]));
  }
  // The planner takes two row comparisons for unrelated, and might scan the table for each chunk.
  // Bounds on their first column show it the range.
  const auto add = [&](const Bound& bound, const char* operation, const char* loosely) {
    if (bound.empty()) return;
    tests.push_back(compared(ordered_, shared, operation, bound));
    if (shared + 1 == ordered_.size()) return;
    tests.push_back(fmt::format("{} {} {}", reference(ordered_[shared]), loosely,
                                sql::literal(bound.at(shared))));
  };
  add(after, ">", ">=");
  add(through, "<=", "<=");
  return tests.empty() ? "true" : join(tests, " AND ");
}

std::string MovingTable::rest_of_first_value(const Bound& after) const {
  return fmt::format("{} = {} AND {}", reference(ordered_.front()), sql::literal(after.front()),
                     compared(ordered_, 1, ">", after));
}

std::string MovingTable::delete_among(const Batch& batch) const {
  return "DELETE " + from(Side::target) + " WHERE " + among(batch);
}

std::string MovingTable::copy_out(const std::string& from_where, const std::string& route) const {
  std::vector<std::string> values;
  if (!route.empty()) values.push_back(route);
  for (const Column& column : stored_) {
    values.push_back(reference(column));
    // Printing XML drops its declaration, and a cast does not.
    if (column.base_type == "xml") values.back() += "::text";
    if (column.base_type == "_xml") values.back() += "::text[]";
  }
  return fmt::format("COPY (SELECT {} {}) TO STDOUT{}", join(values, ", "), from_where,
                     format_option());
}

std::string MovingTable::copy_into(const std::string& table, bool frozen) const {
  // Functions behind checks and indexes may rely on the path that the role normally has.
  return fmt::format(
      "SET LOCAL search_path TO DEFAULT; COPY {} ({}) FROM STDIN (FORMAT {}, FREEZE {}); SET LOCAL "
      "search_path = "
      "pg_catalog, pg_temp",
      table, column_list(stored_, ""), binary_ ? "binary" : "text", frozen);
}

std::string MovingTable::row_value() const { return row_value_sql(source_.columns, !binary_); }

std::string MovingTable::row_hash() const { return row_hash_sql(source_.columns, !binary_); }

}  // namespace ballast::move
