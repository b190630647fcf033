#include "move/page_scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "move/compare.h"
#include "move/whole/reached.h"
#include "os/fault.h"

namespace ballast::move {

PageScan::PageScan(Rounds& rounds, Tally& tally, const std::vector<MovingTable>& shared,
                   std::span<const std::size_t> tables)
    : rounds_(rounds),
      job_(rounds.job()),
      tally_(tally),
      legs_(tally.legs()),
      shared_(shared),
      tables_(tables),
      earlier_(job_) {
  rounds_.set_witness(this);
}

void PageScan::begin_on_source(double most_rows_per_chunk) {
  std::vector<Stretch> pages;
  for (const std::size_t index : tables_) {
    pages.append_range(legs_.front()->follower.copied[index].among(
        reached_pages(legs_, Side::source, shared_[index], shared_[index].source())));
  }
  total_bytes_ += bytes_of(pages);
  readers_.emplace_back(std::nullopt, std::move(pages), job_.chunk_bytes(), most_rows_per_chunk);
}

void PageScan::begin_on_targets() {
  for (const auto [place, leg] : std::views::enumerate(legs_)) {
    std::vector<ShardedTable> names;
    for (const std::size_t index : tables_) names.push_back(leg->job.tables(Side::target)[index]);
    // They have grown since the move began.
    std::vector<shard::Table> now = shard::describe_tables(leg->job.control(Side::target), names);
    std::vector<Stretch> pages;
    for (const auto [index, table] : std::views::zip(tables_, now)) {
      pages.append_range(reached_pages({leg}, Side::target, leg->tables[index],
                                       described_.emplace_back(std::move(table))));
    }
    total_bytes_ += bytes_of(pages);
    readers_.emplace_back(place, std::move(pages), job_.chunk_bytes(), HUGE_VAL);
  }
}

void PageScan::run_lanes(const Lanes::Step& step) {
  if (!std::exchange(running_, true)) ++job_.setbacks().scans_cut_short;
  rounds_.run_lanes(step, [this] {
    for (Reader& reader : readers_) {
      reader.chunker.allow_for_growth(reader.leg ? legs_[*reader.leg]->job.control(Side::target)
                                                 : job_.control(Side::source));
    }
  });
}

std::optional<PageScan::Piece> PageScan::next(Lane& lane) {
  // Even for a target's chunk, since only then does the lane notice DDL that waits for the round.
  pg::Connection& source = lane.source();
  const ChunkLimit limit = job_.throttle().chunk_limit().uncapped();
  const std::scoped_lock lock(mutex_);
  // The one with most left goes next, so that all end together.
  Reader& reader = *std::ranges::max_element(readers_, {}, [](const Reader& one) {
    return one.chunker.exhausted() ? -1 : one.chunker.bytes_left();
  });
  std::optional<Chunk> chunk = reader.chunker.next(source, limit);
  if (!chunk) return std::nullopt;
  const auto table = static_cast<std::size_t>(chunk->stretch.table - tables_of(reader.leg).data());
  reader.begun.insert(table);
  return Piece{reader.leg, table, std::move(*chunk)};
}

IdentitySet PageScan::read(Lane& lane, const Piece& piece, const std::string& sought) {
  Tally::Rows rows = copied_rows(piece.leg, piece.table, piece.chunk.from_where());
  rows.sought = sought;
  tally_.ask(session(lane, piece.leg), rows);
  return tally_.count(session(lane, piece.leg), rows);
}

void PageScan::finish(const Piece& piece) {
  pay_for_comparing(job_.throttle(), std::ranges::find(readers_, piece.leg, &Reader::leg)->chunker,
                    piece.chunk);
}

bool PageScan::exhausted() const {
  return std::ranges::all_of(readers_, &Chunker::exhausted, &Reader::chunker);
}

double PageScan::fraction() const { return 1 - bytes_left() / total_bytes_; }

void PageScan::round_opened() {
  if (!holds_snapshot_) return;
  // Waiting for a lock could mean waiting for DDL that itself waits for the round. That is least
  // likely to have come by now.
  for (const Reader& reader : readers_) {
    const Side side = reader.leg ? Side::target : Side::source;
    session(earlier_, reader.leg)
        .send(fmt::format("{} SET LOCAL lock_timeout = '100ms'; {} {}", reader.leg ? "BEGIN;" : "",
                          lock_sql(legs_[reader.leg.value_or(0)]->job.tables(side), "NOWAIT"),
                          prefer_index_sql));
  }
  for (const Reader& reader : readers_) session(earlier_, reader.leg).receive();
}

void PageScan::round_applied(Lane& lane, Changes& changes) {
  if (!std::exchange(holds_snapshot_, false)) return;
  for (const Reader& reader : readers_) {
    for (const std::size_t table : reader.begun) {
      if (changes.rows.at(table).settle() > 0) correct(reader, lane, table, changes.rows[table]);
    }
    session(earlier_, reader.leg).send("ROLLBACK");
  }
  for (const Reader& reader : readers_) session(earlier_, reader.leg).receive();
}

void PageScan::round_ending(const std::string& join_snapshot) {
  holds_snapshot_ = !exhausted() || readers_.size() <= legs_.size() || outlasts_pages_;
  if (!holds_snapshot_) return;
  // It takes no lock yet, so DDL can have its turn between rounds.
  earlier_.source().execute(join_snapshot);
  for (const Leg* const leg : legs_) earlier_.target(leg->job);
}

void PageScan::correct(const Reader& reader, Lane& lane, std::size_t table,
                       const IdentitySet& rows) {
  const Side side = reader.leg ? Side::target : Side::source;
  const MovingTable& moving = tables_of(reader.leg)[table];
  const std::string pages_left = reader.chunker.pages_left_sql(moving);
  pg::Connection& before = session(earlier_, reader.leg);
  pg::Connection& after = session(lane, reader.leg);
  const auto count_again = [&](const Batch& batch) {
    const Tally::Rows now =
        copied_rows(reader.leg, table,
                    fmt::format("{} WHERE {} AND {} IS FALSE", moving.from(side),
                                moving.among(batch), pages_left));
    Tally::Rows then = now;
    then.gone = true;
    tally_.ask(before, then);
    tally_.ask(after, now);
    tally_.count(before, then);
    tally_.count(after, now);
  };
  // Under two spellings of its identity, a row would count in two batches.
  rows.each_batch(count_again, 0,
                  moving.identity_has_one_spelling() ? IdentitySet::batch_rows : SIZE_MAX);
  os::fault_point("scan-corrected");
}

const std::vector<MovingTable>& PageScan::tables_of(std::optional<std::size_t> leg) const {
  return leg ? legs_[*leg]->tables : shared_;
}

pg::Connection& PageScan::session(Lane& lane, std::optional<std::size_t> leg) const {
  return leg ? lane.target(legs_[*leg]->job) : lane.source();
}

// Several legs are only scanned together once all is copied.
Tally::Rows PageScan::copied_rows(std::optional<std::size_t> leg, std::size_t table,
                                  const std::string& from_where) const {
  if (leg) return {leg, table, from_where};
  return {leg, table,
          from_where + " AND " + legs_.front()->follower.copied[table].sql(shared_[table])};
}

double PageScan::bytes_left() const {
  double sum = 0;
  for (const Reader& reader : readers_) sum += reader.chunker.bytes_left();
  return sum;
}

}  // namespace ballast::move
