#include "move/recent_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <ranges>

#include "core/sql_text.h"
#include "core/text.h"
#include "move/compare.h"
#include "move/repair.h"
#include "move/wal_flusher.h"
#include "move/whole/reached.h"
#include "os/fault.h"
#include "shard/transfer.h"

namespace ballast::move {
namespace {

constexpr std::size_t most_held_bytes = 2U << 20U;
constexpr double most_rows_per_chunk = 150'000;
constexpr double most_rows_per_part = 1000;

int rows_per_part_of(const MovingTable& table, Job& job) {
  const ChunkLimit limit = job.throttle().chunk_limit();
  const double bytes = limit.bytes > 0 ? static_cast<double>(limit.bytes) : job.chunk_bytes();
  const double rows = limit.rows > 0 ? static_cast<double>(limit.rows) : most_rows_per_part;
  return static_cast<int>(
      std::clamp(std::min(rows, bytes / row_bytes_of(table)), 1.0, most_rows_per_part));
}

std::vector<Stretch> walk_of(Leg& leg, const std::set<std::size_t>& tables) {
  std::vector<Stretch> stretches;
  for (const std::size_t index : tables) {
    const MovingTable& table = leg.tables[index];
    stretches.append_range(reached_pages({&leg}, Side::source, table, table.source()));
  }
  return stretches;
}

std::string recent_sql(const Job& job) {
  return shard::written_since_switch_sql(job.move().undoes.value_or(0));
}

pg::Volume copy_again(Lane& lane, Leg& leg, std::size_t table, IdentitySet rows,
                      std::mutex& mutex) {
  rows.settle();
  lane.ask_both(leg.job, begin_repair_on_source_sql, leg.job.begin_changes(Side::target));
  const pg::Volume copied = replace_rows(lane, leg, table, rows);
  end_repair(lane, leg.job, count_repairs_sql(leg.job.move().id, copied.rows));
  os::fault_point("recent-copied");
  const std::scoped_lock lock(mutex);
  leg.follower.rows_repaired += copied.rows;
  leg.report_volume();
  return copied;
}

// Finds some under one snapshot, and then lets all lanes copy them: they tend to lie together at
// the table's end. Rows of one snapshot are distinct, so no two lanes meet.
class RecentRows {
 public:
  RecentRows(Rounds& rounds, Leg& leg, const std::set<std::size_t>& tables)
      : rounds_(rounds),
        leg_(leg),
        job_(leg.job),
        chunker_(walk_of(leg, tables), job_.chunk_bytes(), most_rows_per_chunk) {}

  void copy() {
    const double total = chunker_.bytes_left() + 1;
    while (searching()) {
      rounds_.run_lanes([this](Lane& lane) { return find_in_chunk(lane); });
      while (!parts_.empty()) rounds_.run_lanes([this](Lane& lane) { return copy_part(lane); });
      held_bytes_ = 0;
      job_.set_fraction(1 - chunker_.bytes_left() / total);
    }
  }

 private:
  struct Part {
    std::size_t table = 0;
    IdentitySet rows;
  };

  // A partition that the walk names may have been renamed.
  [[nodiscard]] bool searching() const {
    return !chunker_.exhausted() && !rounds_.leaves_outdated();
  }

  bool find_in_chunk(Lane& lane) {
    if (!searching() || held_bytes_ > most_held_bytes) return false;
    lane.connect(job_);
    const std::optional<Chunk> chunk =
        chunker_.next(lane.source(), {job_.throttle().chunk_limit().time});
    if (!chunk) return false;
    const MovingTable& table = *chunk->stretch.table;
    const pg::Result found =
        lane.source().execute(fmt::format("SELECT {} {} AND {}", column_list(table.identity()),
                                          chunk->from_where(), recent_sql(job_)));
    keep(static_cast<std::size_t>(&table - leg_.tables.data()), found);
    const Seconds took = chunk->age();
    chunker_.finished(*chunk, took);
    job_.throttle().spend({0, 0, took});
    return true;
  }

  void keep(std::size_t table, const pg::Result& found) {
    const int per_part = rows_per_part_of(leg_.tables[table], job_);
    const std::scoped_lock lock(mutex_);
    std::vector<std::string_view> values(leg_.tables[table].identity().size());
    for (int row = 0; row < found.size(); ++row) {
      if (row % per_part == 0) parts_.push_back({table});
      for (std::size_t column = 0; column < values.size(); ++column) {
        values[column] = found[row].view(static_cast<int>(column));
        held_bytes_ += values[column].size() + 1;
      }
      parts_.back().rows.add(values);
    }
  }

  bool copy_part(Lane& lane) {
    lane.connect(job_);
    lane.source();  // First, since it may be turned away.
    std::unique_lock lock(mutex_);
    if (parts_.empty()) return false;
    Part part = std::move(parts_.back());
    parts_.pop_back();
    lock.unlock();
    const auto began = Clock::now();
    const pg::Volume copied = copy_again(lane, leg_, part.table, std::move(part.rows), mutex_);
    job_.throttle().spend({copied.rows, copied.bytes, Clock::now() - began, true});
    return true;
  }

  Rounds& rounds_;
  Leg& leg_;
  Job& job_;
  Chunker chunker_;
  std::atomic<std::size_t> held_bytes_ = 0;
  std::mutex mutex_;  // Guards the parts and the follower.
  std::vector<Part> parts_;
};

}  // namespace

bool starts_from_old_copy(const Leg& leg) {
  const catalog::Move& move = leg.job.move();
  return move.undoes && move.kind == catalog::Kind::slice && leg.follower.volume.rows == 0 &&
         leg.follower.rows_repaired == 0 && leg.all_copied() &&
         !catalog::latest_proof(leg.job.catalog(), move.id);
}

void copy_recent_rows(Rounds& rounds, Leg& leg, const std::set<std::size_t>& tables) {
  if (tables.empty() || rounds.leaves_outdated()) return;
  const WalFlusher flusher(leg.job, Side::target);
  RecentRows(rounds, leg, tables).copy();
}

bool can_refresh_ranges(const MovingTable& table, Job& job) {
  return table.ordered().size() == table.identity().size() &&
         !by_identity(table, job.control(Side::source)).rereads;
}

RefreshedRange refresh_range(Lane& lane, Leg& leg, std::size_t table, const Chunk& range,
                             std::mutex& mutex) {
  std::vector<std::string> texts;
  for (const shard::Column& column : leg.tables[table].identity())
    texts.push_back(fmt::format("format('%s', {})", column_list({column})));
  lane.connect(leg.job);
  const pg::Result read =
      lane.source().execute(digest_sql(range, Side::source,
                                       fmt::format("array_agg(ARRAY[{}]::text) FILTER (WHERE {})",
                                                   join(texts, ", "), recent_sql(leg.job))));
  RefreshedRange refreshed{read_digests(read).front()};
  IdentitySet rows;
  for (const std::string& identity : read[0].array(3)) {
    const std::vector<std::string> values = sql::parse_array(identity);
    rows.add(std::vector<std::string_view>(std::from_range, values));
  }
  if (!rows.empty()) refreshed.copied = copy_again(lane, leg, table, std::move(rows), mutex);
  return refreshed;
}

}  // namespace ballast::move
