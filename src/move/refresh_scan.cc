#include "move/refresh_scan.h"

#include <mutex>
#include <ranges>

#include "move/page_scan.h"
#include "move/recent_rows.h"
#include "move/wal_flusher.h"

namespace ballast::move {
namespace {

constexpr double most_searched_rows = 150'000;  // In one chunk, all of which may be recent.

class RefreshScan {
 public:
  RefreshScan(Rounds& rounds, Leg& leg, std::span<const std::size_t> tables, std::string recent)
      : rounds_(rounds),
        leg_(leg),
        job_(leg.job),
        recent_(std::move(recent)),
        scan_(rounds, {&leg}, tables) {}

  TableDigests run() {
    scan_.begin_on_source(most_searched_rows);
    copy_recent_rows();
    scan_.begin_on_targets();
    while (scanning()) scan_.run_lanes([this](Lane& lane) { return read_target(lane); });
    return rounds_.leaves_outdated() ? TableDigests() : scan_.digests(0);
  }

 private:
  // A partition that the scan names may have been renamed.
  [[nodiscard]] bool scanning() const { return !scan_.exhausted() && !rounds_.leaves_outdated(); }

  // Recent rows tend to lie together at a table's end, so all lanes take parts of them. No two
  // lanes meet, since the rows that one snapshot finds are all copied before the next one searches.
  void copy_recent_rows() {
    const WalFlusher flusher(job_, Side::target);
    while (scanning()) {
      scan_.run_lanes([this](Lane& lane) { return copy_part(lane) || search(lane); });
      while (!found_.empty()) rounds_.run_lanes([this](Lane& lane) { return copy_part(lane); });
    }
  }

  bool search(Lane& lane) {
    const auto piece = scanning() ? scan_.next(lane) : std::nullopt;
    if (!piece) return false;
    SearchedChunk searched = search_chunk(lane, leg_, piece->table, piece->chunk, recent_);
    {
      const std::scoped_lock lock(mutex_);
      found_.append_range(searched.recent | std::views::as_rvalue);
    }
    scan_.finish(*piece, {searched.digest});
    job_.set_fraction(scan_.fraction() / 2);
    return true;
  }

  bool copy_part(Lane& lane) {
    lane.connect(job_);
    lane.source();  // Before it takes a part, since it may be turned away.
    std::unique_lock lock(mutex_);
    if (found_.empty()) return false;
    RecentRows part = std::move(found_.back());
    found_.pop_back();
    lock.unlock();
    const auto began = Clock::now();
    const pg::Volume copied = copy_again(lane, leg_, std::move(part), mutex_);
    job_.throttle().spend({copied.rows, copied.bytes, Clock::now() - began, true});
    return true;
  }

  bool read_target(Lane& lane) {
    const auto piece = scanning() ? scan_.next(lane) : std::nullopt;
    if (!piece) return false;
    scan_.finish(*piece, scan_.read(lane, *piece));
    job_.set_fraction(scan_.fraction());
    return true;
  }

  Rounds& rounds_;
  Leg& leg_;
  Job& job_;
  std::string recent_;
  PageScan scan_;
  std::mutex mutex_;  // Guards the leg and what follows.
  std::vector<RecentRows> found_;
};

}  // namespace

TableDigests refresh_by_pages(Rounds& rounds, Leg& leg, std::span<const std::size_t> tables,
                              const std::string& recent) {
  if (rounds.leaves_outdated()) return {};
  return RefreshScan(rounds, leg, tables, recent).run();
}

}  // namespace ballast::move
