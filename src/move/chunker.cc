#include "move/chunker.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/sql_text.h"
#include "core/text.h"

namespace ballast::move {
namespace {

constexpr double small_table = 4 << 20;
constexpr double assumed_rows_per_page = 50;
constexpr std::int64_t assumed_page_bytes = 12 << 10;  // With its share of the indexes.

struct Size {
  double bytes = 0;
  double rows = 0;
};

Size size_of(const shard::Leaf& leaf) {
  const auto pages = static_cast<double>(leaf.pages);
  // The estimate may date from when the table was much smaller.
  const bool plausible = leaf.rows >= pages;
  return {static_cast<double>(leaf.bytes), plausible ? leaf.rows : pages * assumed_rows_per_page};
}

Size size_of(const shard::Table& table) {
  Size total;
  for (const shard::Leaf& leaf : table.leaves) {
    total.bytes += size_of(leaf).bytes;
    total.rows += size_of(leaf).rows;
  }
  return total;
}

double estimated_rows(pg::Connection& source, const std::string& from_where) {
  const std::string plan = source.execute("EXPLAIN SELECT " + from_where)[0].text(0);
  return std::stod(plan.substr(plan.rfind(" rows=") + 6));
}

std::int64_t page_of(const Bound& bound) { return bound.empty() ? 0 : std::stoll(bound.front()); }

// Of a stretch of pages, with the indexes.
double page_bytes_of(const Stretch& stretch) {
  const std::int64_t bytes = stretch.leaf->bytes + (stretch.new_pages * assumed_page_bytes);
  const std::int64_t pages = stretch.leaf->pages + stretch.new_pages;
  return std::max(static_cast<double>(bytes), 1.0) / std::max(static_cast<double>(pages), 1.0);
}

Bound end_by_pages(const Stretch& stretch, double& bytes) {
  const double page_bytes = page_bytes_of(stretch);
  const std::int64_t count =
      std::max<std::int64_t>(1, std::llround(std::floor(bytes / page_bytes)));
  const std::int64_t end = page_of(stretch.start) + count;
  bytes = static_cast<double>(count) * page_bytes;
  const bool last = end >= stretch.leaf->pages + stretch.new_pages ||
                    (!stretch.stop.empty() && end >= page_of(stretch.stop));
  return last ? stretch.stop : Bound{std::to_string(end)};
}

Bound end_by_identity(const Stretch& stretch, double bytes, pg::Connection& source) {
  const MovingTable& table = *stretch.table;
  if (table.ordered().empty() || size_of(table.source()).bytes <= bytes) return {};
  const auto search = [&](const std::string& rest) {
    const pg::Result result = source.execute(fmt::format(
        "SELECT {0} {1} WHERE {2} AND {3} IS NOT NULL AND {4} ORDER BY {0} OFFSET {5} LIMIT 1",
        column_list(table.ordered()), table.from(), stretch.by_slice ? table.in_slice() : "true",
        "(" + column_list(table.ordered()) + ")", rest, std::llround(bytes / row_bytes_of(table))));
    return result.empty() ? Bound{} : result[0].texts();
  };
  // For a slice of keys, a B-tree would start each search from its key's first row.
  if (stretch.by_slice && stretch.start.size() > 1 && table.ordered_by_key()) {
    if (Bound end = search(table.rest_of_first_value(stretch.start)); !end.empty()) return end;
  }
  return search(table.between(stretch.start, {}));
}

}  // namespace

std::string Chunk::from_where(Side side) const {
  const MovingTable& table = *stretch.table;
  if (stretch.leaf == nullptr) {
    return fmt::format("{} WHERE {} AND {}", table.from(side), table.between(stretch.start, end),
                       table.in_slice());
  }
  std::string pages;
  if (!stretch.start.empty())
    pages += fmt::format("t.ctid >= '({},0)' AND ", page_of(stretch.start));
  if (!end.empty()) pages += fmt::format("t.ctid < '({},0)' AND ", page_of(end));
  return fmt::format("FROM ONLY {} t WHERE {}{}", stretch.leaf->name, pages,
                     pages.empty() ? table.in_slice() : table.in_slice_unindexed());
}

std::string Chunk::describe() const {
  const auto text = [](const Bound& bound) {
    return bound.empty() ? "" : "(" + join(bound, ", ") + ")";
  };
  if (stretch.start.empty() && end.empty()) return "\"all rows\"";
  return fmt::format("\"{}{}..{}\"", stretch.leaf == nullptr ? "" : "pages ", text(stretch.start),
                     text(end));
}

double row_bytes_of(const MovingTable& table) {
  const Size size = size_of(table.source());
  return std::max(size.bytes, 1.0) / std::max(size.rows, 1.0);
}

double bytes_of(std::span<const Stretch> stretches) {
  return std::ranges::fold_left(stretches | std::views::transform(&Stretch::bytes), 0.0,
                                std::plus());
}

std::vector<Stretch> by_pages(const MovingTable& table, const shard::Table& side) {
  std::vector<Stretch> stretches;
  stretches.reserve(side.leaves.size());
  for (const shard::Leaf& leaf : side.leaves) {
    stretches.push_back({&table, &leaf, false, static_cast<double>(leaf.bytes)});
  }
  return stretches;
}

Stretch pages_before(Stretch whole, const Bound& stop) {
  whole.bytes = std::min(whole.bytes, static_cast<double>(page_of(stop)) * page_bytes_of(whole));
  whole.stop = stop;
  return whole;
}

Stretch by_identity(const MovingTable& table, pg::Connection& source) {
  const Size size = size_of(table.source());
  if (!table.index_reaches_slice() || size.bytes <= small_table) {
    return {&table, nullptr, false, size.bytes};
  }
  const double share = estimated_rows(source, table.from() + " WHERE " + table.in_slice()) /
                       std::max(1.0, estimated_rows(source, table.from()));
  // A large slice is found by walking the identity's index instead.
  const bool rereads = !table.ordered_by_key() && share * index_penalty < 1;
  return {&table, nullptr, true, size.bytes * std::min(share, 1.0), {}, rereads};
}

std::vector<Stretch> cheapest_walk(const MovingTable& table, pg::Connection& source,
                                   double chunk_bytes) {
  if (const Stretch walk = by_identity(table, source); walk.by_slice) {
    const double passes = walk.rereads ? std::ceil(walk.bytes / chunk_bytes) : 1;
    const bool bounded = !table.ordered().empty() || walk.bytes <= chunk_bytes;
    if (bounded && walk.bytes * passes * index_penalty < size_of(table.source()).bytes)
      return {walk};
  }
  return by_pages(table, table.source());
}

Chunker::Chunker(std::vector<Stretch> stretches, double most_bytes, double most_rows)
    : stretches_(std::move(stretches)), most_bytes_(most_bytes), most_rows_(most_rows) {}

double Chunker::budget(const Stretch& stretch, const ChunkLimit& limit) const {
  const ChunkSpeed& speed = speeds_.at(stretch.leaf != nullptr ? 1 : 0);
  const double row_bytes = row_bytes_of(*stretch.table);
  double bytes = stretch.rereads
                     ? most_bytes_
                     : std::min({speed.bytes_for(limit.time), most_bytes_, most_rows_ * row_bytes});
  // A cap counts the rows that move, and all of a chunk's rows may. The slack keeps chunks
  // worth their commit where few do.
  constexpr double slack = 4;
  if (limit.bytes > 0) bytes = std::min(bytes, slack * static_cast<double>(limit.bytes));
  if (limit.rows > 0) bytes = std::min(bytes, slack * static_cast<double>(limit.rows) * row_bytes);
  if (&stretch != &stretches_.back() || stretch.leaf == nullptr || bytes <= small_table)
    return bytes;
  // What is left goes in equal chunks, as many for each lane, so that all end together.
  auto chunks = std::max<std::int64_t>(1, std::llround(std::ceil(stretch.bytes / bytes)));
  while ((handed_out_ + chunks) % limit.lanes != 0) ++chunks;
  return std::max(small_table, stretch.bytes / static_cast<double>(chunks) * 1.01);
}

std::optional<Chunk> Chunker::next(pg::Connection& source, const ChunkLimit& limit) {
  const std::scoped_lock lock(mutex_);
  if (current_ == stretches_.size()) return std::nullopt;
  Stretch& stretch = stretches_[current_];
  const bool paged = stretch.leaf != nullptr;
  double bytes = budget(stretch, limit);
  ++handed_out_;
  Chunk chunk{stretch};
  chunk.end = paged ? end_by_pages(stretch, bytes) : end_by_identity(stretch, bytes, source);
  chunk.bytes = bytes;
  stretch.start = chunk.end;
  stretch.bytes = std::max(0.0, stretch.bytes - bytes);
  if (chunk.end == stretch.stop) ++current_;
  return chunk;
}

void Chunker::allow_for_growth(pg::Connection& shard) {
  const std::scoped_lock lock(mutex_);
  std::vector<Stretch*> growing;
  std::vector<std::string> oids;
  for (Stretch& stretch : std::span(stretches_).subspan(current_)) {
    if (stretch.leaf == nullptr || !stretch.stop.empty() ||
        page_of(stretch.start) > stretch.leaf->pages)
      continue;
    growing.push_back(&stretch);
    oids.push_back(std::to_string(stretch.leaf->oid));
  }
  if (growing.empty()) return;
  const pg::Result sizes = shard.query(
      "SELECT coalesce(pg_relation_size(leaf), 0) / current_setting('block_size')::int"
      " FROM unnest($1::oid[]) WITH ORDINALITY listed(leaf, n) ORDER BY n",
      {sql::array(oids)});
  for (const auto [index, stretch] : std::views::enumerate(growing)) {
    const std::int64_t more = std::max<std::int64_t>(
        0, sizes[static_cast<int>(index)].integer(0) - stretch->leaf->pages - stretch->new_pages);
    stretch->new_pages += more;
    stretch->bytes += static_cast<double>(more * assumed_page_bytes);
  }
}

void Chunker::finished(const Chunk& chunk, Seconds took) {
  // A last chunk may be nearly empty, so its speed says little.
  if (chunk.end == chunk.stretch.stop) return;
  const std::scoped_lock lock(mutex_);
  speeds_.at(chunk.stretch.leaf != nullptr ? 1 : 0).observe(chunk.bytes, took);
}

bool Chunker::exhausted() const {
  const std::scoped_lock lock(mutex_);
  return current_ == stretches_.size();
}

Bound Chunker::bound() const {
  const std::scoped_lock lock(mutex_);
  return current_ == stretches_.size() ? Bound{} : stretches_[current_].start;
}

std::string Chunker::pages_left_sql(const MovingTable& table) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> whole_leaves;
  std::string partial;
  for (const Stretch& stretch : std::span(stretches_).subspan(current_)) {
    if (stretch.table != &table) continue;
    if (stretch.start.empty()) {
      whole_leaves.push_back(std::to_string(stretch.leaf->oid));
    } else {
      partial = fmt::format(" OR t.tableoid = '{}' AND t.ctid >= '({},0)'", stretch.leaf->oid,
                            page_of(stretch.start));
    }
  }
  return fmt::format("({}{})", in_leaves_sql(sql::array(whole_leaves)), partial);
}

double Chunker::bytes_left() const {
  const std::scoped_lock lock(mutex_);
  return bytes_of(std::span(stretches_).subspan(current_));
}

}  // namespace ballast::move
