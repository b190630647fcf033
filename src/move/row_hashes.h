#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <vector>

#include "move/moving_table.h"
#include "pg/cursor.h"

namespace ballast::move {

// One side's row hashes in ascending order, each with its row's identity.
class HashCursor {
 public:
  HashCursor(pg::Connection& connection, const std::string& begin, const MovingTable& table,
             const std::string& from_where)
      : cursor_(connection, begin,
                fmt::format("SELECT {}, {} {} ORDER BY 1", table.row_hash(),
                            column_list(table.identity()), from_where)) {}

  void advance() {
    row_ = cursor_.next();
    if (row_) hash_ = row_->integer(0);
  }
  [[nodiscard]] bool at_end() const { return !row_; }
  [[nodiscard]] std::int64_t hash() const { return hash_; }

  void add_to(IdentitySet& set, std::size_t columns) const {
    std::vector<std::string_view> values;
    for (int column = 1; row_ && column <= static_cast<int>(columns); ++column)
      values.push_back(row_->view(column));
    set.add(values);
  }

 private:
  pg::Cursor cursor_;
  std::optional<pg::Row> row_;
  std::int64_t hash_ = 0;
};

// Walks both sides to their ends, calling same(hash) for each row that both have, and
// differs(cursor) for each that only one has.
template <typename Same, typename Differs>
void merge_hashes(HashCursor& source, HashCursor& target, Same same, Differs differs) {
  source.advance();
  target.advance();
  while (!source.at_end() || !target.at_end()) {
    if (!source.at_end() && !target.at_end() && source.hash() == target.hash()) {
      same(source.hash());
      source.advance();
      target.advance();
      continue;
    }
    HashCursor& lower =
        target.at_end() || (!source.at_end() && source.hash() < target.hash()) ? source : target;
    differs(lower);
    lower.advance();
  }
}

}  // namespace ballast::move
