#include "move/compare.h"

#include <fmt/core.h>

#include <array>

#include "core/sql_text.h"
#include "move/row_list.h"
#include "os/fault.h"
#include "os/parallel.h"
#include "pg/copy.h"
#include "pg/cursor.h"

namespace ballast::move {
namespace {

using catalog::Digest;

constexpr std::size_t most_listed_bytes = 6U << 20U;
constexpr std::size_t most_listed_rows = 250'000;
constexpr std::size_t rows_per_part = 1000;
constexpr std::size_t differing_bytes = 1U << 20U;

// One side's row hashes in ascending order. Sorting them here takes a fraction of the server's
// time, so the server only sorts what is too much to hold.
class SortedHashes {
 public:
  SortedHashes(const MovingTable& table, const Selection& rows)
      : columns_(table.identity().size()) {
    const std::string query = fmt::format("SELECT {} {}", listed_columns(table), rows.from_where);
    rows.connection.execute(
        fmt::format("{} COPY ({} LIMIT {}) TO STDOUT", rows.begin, query, most_listed_rows));
    const auto has_room = [this] {
      return list_.size() < most_listed_rows && list_.bytes() < most_listed_bytes;
    };
    pg::read_copy(rows.connection, [&](std::string_view line) {
      if (has_room()) list_.add_line(line);
    });
    if (has_room()) {
      list_.sort_by_hash();
    } else {
      cursor_.emplace(rows.connection, "", query + " ORDER BY 1");
      fetch_part();
    }
  }

  [[nodiscard]] bool at_end() const { return place_ == list_.size(); }
  [[nodiscard]] std::int64_t hash() const { return list_.hash(place_); }
  [[nodiscard]] std::string_view identity() const { return list_.identity(place_); }

  // Steps past the row, and gives its digest.
  Digest take() {
    const Digest row{1, static_cast<std::uint64_t>(hash())};
    if (++place_ == list_.size() && cursor_) fetch_part();
    return row;
  }

 private:
  void fetch_part() {
    list_ = {};
    place_ = 0;
    std::vector<std::string_view> values(columns_);
    while (cursor_ && list_.size() < rows_per_part) {
      const std::optional<pg::Row> row = cursor_->next();
      if (!row) break;
      for (std::size_t column = 0; column < columns_; ++column)
        values[column] = row->view(static_cast<int>(column) + 1);
      list_.add(row->integer(0), values);
    }
  }

  std::size_t columns_;
  RowList list_;
  std::size_t place_ = 0;
  std::optional<pg::Cursor> cursor_;
};

// Gives a row for each value of `route`, or just one without it.
std::string sums_sql(const MovingTable& table, const std::string& from_where,
                     const std::string& route, const std::string& also) {
  return fmt::format(
      "SELECT place, rows, (total % {0} + {0}) % {0}, also FROM (SELECT {1} AS place,"
      " count(*) AS rows, coalesce(sum({2}), 0) AS total, {3} AS also {4} {5}) sums",
      "18446744073709551616", route.empty() ? "0" : route, table.row_hash(), also, from_where,
      route.empty() ? "" : "GROUP BY 1");
}

}  // namespace

std::string digest_sql(const MovingTable& table, const std::string& from_where,
                       const std::string& sought) {
  return sums_sql(table, from_where, "",
                  sought.empty() ? "NULL"
                                 : fmt::format("array_agg({}::text) FILTER (WHERE {})",
                                               table.identity_array(), sought));
}

std::string source_digest_sql(const Legs& legs, std::size_t table, const std::string& from_where) {
  return sums_sql(legs.front()->tables[table], from_where,
                  legs.size() == 1 ? "" : route_sql(legs, table), "NULL");
}

std::vector<Digest> read_digests(const pg::Result& result, std::size_t routes) {
  std::vector<Digest> digests(routes);
  for (const pg::Row row : result)
    digests.at(row.integer(0)) = {row.integer(1), std::stoull(row.text(2))};
  return digests;
}

IdentitySet read_sought(const pg::Result& result) {
  IdentitySet rows;
  for (const std::string& identity : result[0].array(3)) rows.add(sql::parse_array(identity));
  return rows;
}

Digest read_target_digest(pg::Connection& target, const Chunk& chunk) {
  return read_digests(
             target.execute(digest_sql(*chunk.stretch.table, chunk.from_where(Side::target))))
      .front();
}

void pay_for_comparing(Throttle& throttle, Chunker& chunker, const Chunk& chunk) {
  const Seconds took = chunk.age();
  chunker.finished(chunk, took);
  throttle.spend({0, 0, took});
  os::fault_point("chunk-compared");
}

std::string listed_columns(const MovingTable& table) {
  return table.row_hash() + ", " + column_list(table.identity());
}

Compared compare_rows(const MovingTable& table, const Selection& source, const Selection& target,
                      const std::function<void(IdentitySet)>& differing) {
  std::array<std::unique_ptr<SortedHashes>, 2> sides;
  os::in_parallel(2, [&](std::size_t side) {
    sides.at(side) = std::make_unique<SortedHashes>(table, side == 0 ? source : target);
  });
  SortedHashes& left = *sides[0];
  SortedHashes& right = *sides[1];
  Compared compared;
  IdentitySet rows;
  while (!left.at_end() || !right.at_end()) {
    if (!left.at_end() && !right.at_end() && left.hash() == right.hash()) {
      compared.shared += left.take();
      right.take();
      continue;
    }
    const bool on_source = right.at_end() || (!left.at_end() && left.hash() < right.hash());
    SortedHashes& lower = on_source ? left : right;
    rows.add_packed(lower.identity());
    (on_source ? compared.source : compared.target) += lower.take();
    if (rows.bytes() > differing_bytes) differing(std::exchange(rows, {}));
  }
  if (!rows.empty()) differing(std::move(rows));
  compared.source += compared.shared;
  compared.target += compared.shared;
  return compared;
}

}  // namespace ballast::move
