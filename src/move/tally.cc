#include "move/tally.h"

#include <fmt/core.h>

#include <ranges>

#include "move/compare.h"

namespace ballast::move {

using catalog::Digest;

Tally::Tally(Legs legs, std::span<const std::size_t> tables) : legs_(std::move(legs)) {
  TableDigests blank;
  for (const std::size_t index : tables)
    blank[index] = {legs_.front()->tables[index].name(), Chunk{}.describe()};
  digests_.assign(legs_.size(), blank);
}

std::optional<std::vector<IdentitySet>> Tally::end_sketch() {
  return std::exchange(sketch_, std::nullopt).and_then([this](RowSketch sketch) {
    return std::move(sketch).differences(legs_.front()->tables.size());
  });
}

void Tally::ask(pg::Connection& shard, const Rows& rows) const {
  const MovingTable& table = legs_[rows.leg.value_or(0)]->tables[rows.table];
  if (sketch_) {
    shard.send(fmt::format("COPY (SELECT {}{} {}) TO STDOUT",
                           rows.sought.empty() ? "" : "(" + rows.sought + ") IS TRUE, ",
                           listed_columns(table), rows.from_where));
  } else if (rows.leg || legs_.size() == 1) {
    shard.send(digest_sql(table, rows.from_where, rows.sought));
  } else {
    shard.send(source_digest_sql(legs_, rows.table, rows.from_where));
  }
}

IdentitySet Tally::count(pg::Connection& shard, const Rows& rows) {
  const pg::Result result = std::move(shard.receive().back());
  if (sketch_) return count_listed(shard, rows);
  add(rows, read_digests(result, legs_.size()));
  return rows.sought.empty() ? IdentitySet() : read_sought(result);
}

IdentitySet Tally::count_listed(pg::Connection& shard, const Rows& rows) {
  constexpr std::size_t rows_per_turn = 2000;
  IdentitySet sought;
  RowList list;
  Digest digest;
  const auto sketch_list = [&] {
    const std::scoped_lock lock(mutex_);
    if (sketch_) sketch_->add(rows.table, list, rows.leg.has_value() == rows.gone ? 1 : -1);
    list = {};
  };
  pg::read_copy(shard, [&](std::string_view line) {
    list.add_line(rows.sought.empty() ? line : line.substr(2));
    const std::size_t last = list.size() - 1;
    digest += {1, static_cast<std::uint64_t>(list.hash(last))};
    if (line.starts_with('t')) sought.add_packed(list.identity(last));
    if (list.size() == rows_per_turn) sketch_list();
  });
  sketch_list();
  add(rows, {&digest, 1});
  return sought;
}

void Tally::add(const Rows& rows, std::span<const Digest> found) {
  const auto change = [&rows](Digest& sum, Digest more) {
    sum += rows.gone ? Digest{} - more : more;
  };
  const std::scoped_lock lock(mutex_);
  if (rows.leg) {
    change(digests_[*rows.leg].at(rows.table).target, found.front());
    return;
  }
  for (const auto [digests, more] : std::views::zip(digests_, found))
    change(digests.at(rows.table).source, more);
}

}  // namespace ballast::move
