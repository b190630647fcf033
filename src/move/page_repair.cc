#include "move/page_repair.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "move/compare.h"
#include "move/page_scan.h"
#include "move/recent_rows.h"
#include "move/repair.h"
#include "move/settings.h"
#include "move/wal_flusher.h"
#include "os/fault.h"

namespace ballast::move {
namespace {

constexpr double most_searched_rows = 150'000;  // In one chunk, all of which may be recent.

// Every row of a small table may differ, which is two versions of each. A large one is given room
// for a few hundredths.
std::size_t sketch_cells(double rows) {
  return static_cast<std::size_t>(std::max(std::clamp(rows * 4, 30'000.0, 150'000.0), rows / 16));
}

class PageRepair {
 public:
  PageRepair(Rounds& rounds, Leg& leg, std::span<const std::size_t> tables)
      : rounds_(rounds),
        leg_(leg),
        job_(leg.job),
        tables_(tables),
        tally_({&leg}, tables),
        scan_(rounds, tally_, leg.tables, tables) {}

  TableDigests run(const Search& search, const std::set<std::size_t>& clashing) {
    if (search.listing) begin_sketch();
    if (search.recent.empty()) {
      scan_.begin_on_source();
    } else {
      scan_.begin_on_source(most_searched_rows);
      copy_recent_rows(search.recent);
    }
    scan_.begin_on_targets();
    while (!scan_.exhausted()) scan_.run_lanes([this](Lane& lane) { return read(lane, {}); });
    if (const auto differing = tally_.end_sketch()) mend(*differing, clashing);
    return tally_.digests(0);
  }

 private:
  struct Part {
    std::size_t table = 0;
    IdentitySet rows;
  };
  using Repair = pg::Volume (PageRepair::*)(Lane&, Part);

  void begin_sketch() {
    double rows = 0;
    for (const std::size_t index : tables_) {
      const MovingTable& table = leg_.tables[index];
      rows += static_cast<double>(table.source().bytes()) / row_bytes_of(table);
    }
    tally_.begin_sketch({sketch_cells(rows),
                         static_cast<std::size_t>(job_.settings().bytes(setting::compare_budget))});
    scan_.outlast_pages();
  }

  // Recent rows tend to lie together at a table's end, so all lanes take parts of them. No two
  // lanes meet, since the rows that one snapshot finds are all copied before the next one searches.
  void copy_recent_rows(const std::string& recent) {
    const WalFlusher flusher(job_, Side::target);
    while (!scan_.exhausted()) {
      scan_.run_lanes([&](Lane& lane) {
        return repair_part(lane, &PageRepair::copy_recent_part) || read(lane, recent);
      });
      repair_parts(&PageRepair::copy_recent_part);
    }
  }

  bool read(Lane& lane, const std::string& recent) {
    const auto piece = scan_.next(lane);
    if (!piece) return false;
    queue(piece->table, scan_.read(lane, *piece, recent));
    scan_.finish(*piece);
    job_.set_fraction(scan_.fraction() / (recent.empty() ? 1 : 2));
    return true;
  }

  void mend(const std::vector<IdentitySet>& differing, const std::set<std::size_t>& clashing) {
    const WalFlusher flusher(job_, Side::target);
    for (const std::size_t index : clashing) queue(index, differing[index]);
    repair_parts(&PageRepair::delete_part);
    for (const std::size_t index : tables_) queue(index, differing[index]);
    repair_parts(&PageRepair::replace_part);
  }

  void queue(std::size_t table, IdentitySet rows) {
    std::vector<IdentitySet> parts = parts_to_repair(std::move(rows), leg_.tables[table], job_);
    const std::scoped_lock lock(mutex_);
    for (IdentitySet& part : parts) parts_.emplace_back(table, std::move(part));
  }

  void repair_parts(Repair repair) {
    while (!parts_.empty())
      rounds_.run_lanes([&](Lane& lane) { return repair_part(lane, repair); });
  }

  bool repair_part(Lane& lane, Repair repair) {
    lane.connect(job_);
    lane.source();  // Before it takes a part, since it may be turned away.
    std::unique_lock lock(mutex_);
    if (parts_.empty()) return false;
    Part part = std::move(parts_.front());
    parts_.pop_front();
    lock.unlock();
    const auto began = Clock::now();
    const pg::Volume copied = (this->*repair)(lane, std::move(part));
    job_.throttle().spend({copied.rows, copied.bytes, Clock::now() - began, true});
    return true;
  }

  pg::Volume copy_recent_part(Lane& lane, Part part) {
    return copy_recent(lane, leg_, part.table, std::move(part.rows), mutex_);
  }

  pg::Volume delete_part(Lane& lane, Part part) {
    part.rows.settle();
    begin_repair(lane, job_);
    delete_and_count(lane, part);
    end_repair(lane, job_);
    os::fault_point("differences-deleted");
    return {};
  }

  pg::Volume replace_part(Lane& lane, Part part) {
    const std::size_t count = part.rows.settle();
    begin_repair(lane, job_);
    delete_and_count(lane, part);
    const pg::Volume copied = copy_rows(lane, leg_, part.table, part.rows);
    if (copied.rows > 0) count_stored(lane, part);
    end_counted_repair(lane, leg_, count, mutex_);
    os::fault_point("differences-copied");
    return copied;
  }

  // The target's digest follows what the target says it lost and holds, so no repair is taken on
  // trust.
  void delete_and_count(Lane& lane, const Part& part) {
    const MovingTable& table = leg_.tables[part.table];
    part.rows.each_batch([&](const Batch& batch) {
      const pg::Result gone = lane.target(job_).execute(
          fmt::format("{} WITH gone AS ({} RETURNING t.*) {}", prefer_index_sql,
                      table.delete_among(batch), digest_sql(table, "FROM gone t")));
      tally_.add({.leg = 0, .table = part.table, .gone = true}, read_digests(gone));
    });
  }

  void count_stored(Lane& lane, const Part& part) {
    const MovingTable& table = leg_.tables[part.table];
    part.rows.each_batch([&](const Batch& batch) {
      const pg::Result stored = lane.target(job_).execute(
          digest_sql(table, table.from(Side::target) + " WHERE " + table.among(batch)));
      tally_.add({.leg = 0, .table = part.table}, read_digests(stored));
    });
  }

  Rounds& rounds_;
  Leg& leg_;
  Job& job_;
  std::span<const std::size_t> tables_;
  Tally tally_;
  PageScan scan_;
  std::mutex mutex_;  // Guards the leg and what follows.
  std::deque<Part> parts_;
};

}  // namespace

TableDigests repair_by_pages(Rounds& rounds, Leg& leg, std::span<const std::size_t> tables,
                             const Search& search, const std::set<std::size_t>& clashing) {
  return PageRepair(rounds, leg, tables).run(search, clashing);
}

}  // namespace ballast::move
