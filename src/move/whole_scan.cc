#include "move/whole_scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "move/compare.h"
#include "move/settings.h"
#include "move/whole/reached.h"

namespace ballast::move {
namespace {

// The longest that one snapshot serves a scan. Past it, ranges take over.
constexpr Seconds longest_scan(600);
constexpr std::int64_t largest_lone_range = 32 << 20;

std::int64_t largest_side(const MovingTable& table) {
  return std::max(table.source().bytes(), table.target().bytes());
}

double bytes_left(const std::deque<Chunker>& scans) {
  double sum = 0;
  for (const Chunker& scan : scans) sum += scan.bytes_left();
  return sum;
}

// What one statement reads to find all of the slice's rows, on the side where that is more.
double lone_range_bytes(Leg& leg, const MovingTable& table) {
  const auto reached = [&](Side side, const shard::Table& described) {
    return Chunker(reached_pages({&leg}, side, table, described), 0).bytes_left();
  };
  const double pages =
      std::max(reached(Side::source, table.source()), reached(Side::target, table.target()));
  if (!table.index_reaches_slice()) return pages;
  return std::min(pages, by_identity(table, leg.job.control(Side::source)).bytes);
}

// Otherwise an index reaches the slice for less.
bool cheaper_by_pages(const MovingTable& table, Job& job) {
  const std::vector<Stretch> walk =
      cheapest_walk(table, job.control(Side::source), job.chunk_bytes());
  return walk.empty() || walk.front().leaf != nullptr;
}

}  // namespace

bool proved_by_ranges(const MovingTable& table, Job& job) {
  return largest_side(table) > job.settings().bytes(setting::whole_scan_limit) ||
         !cheaper_by_pages(table, job);
}

void require_provable(Leg& leg) {
  const auto most = static_cast<double>(
      std::max(leg.job.settings().bytes(setting::whole_scan_limit), largest_lone_range));
  for (const MovingTable& table : leg.tables) {
    if (!table.ordered().empty() || lone_range_bytes(leg, table) <= most) continue;
    throw catalog::Abandon(
        {ErrorKind::refused,
         fmt::format("table \"{}\" is past whole_scan_limit, and cannot be proved range by range",
                     table.name()),
         fmt::format(
             "No index of the table orders ({}) alike on shards \"{}\" and \"{}\". That takes a "
             "built-in type, and one version of any collation.",
             column_list(table.identity(), ""), leg.job.move().from, leg.job.move().to),
         fmt::format("Add such an index, or match the collations. If a scan of its {} takes under "
                     "ten minutes, you can instead raise whole_scan_limit.",
                     format_bytes(static_cast<double>(largest_side(table))))});
  }
}

WholeScan::WholeScan(Rounds& rounds, Legs legs)
    : rounds_(rounds), job_(rounds.job()), legs_(std::move(legs)), tables_(shared_tables(legs_)) {
  for (const Leg* const leg : legs_) {
    targets_.push_back(
        shard::describe_tables(leg->job.control(Side::target), leg->job.tables(Side::target)));
  }
}

std::span<const std::size_t> WholeScan::fitting(std::span<const std::size_t> tables) const {
  std::int64_t room = tries_left_ == 0 || rounds_.leaves_outdated()
                          ? 0
                          : job_.settings().bytes(setting::whole_scan_limit);
  std::size_t count = 0;
  for (const std::size_t index : tables) {
    std::int64_t largest = tables_[index].source().bytes();
    for (const auto& target : targets_) largest = std::max(largest, target[index].bytes());
    room -= largest;
    if (room < 0 || !cheaper_by_pages(tables_[index], job_)) break;
    ++count;
  }
  return tables.first(count);
}

// The place after the last leg's is the source's.
std::vector<Stretch> WholeScan::pages_of(std::size_t place,
                                         std::span<const std::size_t> tables) const {
  std::vector<Stretch> stretches;
  for (const std::size_t index : tables) {
    stretches.append_range(
        place == legs_.size()
            ? reached_pages(legs_, Side::source, tables_[index], tables_[index].source())
            : reached_pages({legs_[place]}, Side::target, legs_[place]->tables[index],
                            targets_[place][index]));
  }
  return stretches;
}

std::optional<WholeScan::Digests> WholeScan::run(std::span<const std::size_t> tables,
                                                 const Observer& observer) {
  std::vector<catalog::ComparedChunk> empty;
  for (const std::size_t index : tables)
    empty.push_back({tables_[index].name(), Chunk{}.describe()});
  Digests digests(legs_.size(), empty);
  std::mutex mutex;
  const auto read = [&](Lane& lane, std::size_t place, const Chunk& chunk) {
    const bool on_source = place == legs_.size();
    const auto index = static_cast<std::size_t>(
        chunk.stretch.table - (on_source ? tables_ : legs_[place]->tables).data());
    const auto entry = std::ranges::find(tables, index) - tables.begin();
    if (on_source) {
      const auto found =
          read_digests(lane.source().execute(source_digest_sql(chunk, legs_, index)), legs_.size());
      const std::scoped_lock lock(mutex);
      for (std::size_t leg = 0; leg < legs_.size(); ++leg) digests[leg][entry].source += found[leg];
      return;
    }
    const auto found =
        read_digests(lane.target(legs_[place]->job).execute(digest_sql(chunk, Side::target)));
    if (observer.read_on_target) observer.read_on_target(lane, place, index, chunk);
    const std::scoped_lock lock(mutex);
    digests[place][entry].target += found.front();
  };

  std::deque<Chunker> scans;
  for (std::size_t place = 0; place <= legs_.size(); ++place)
    scans.emplace_back(pages_of(place, tables), job_.chunk_bytes());
  const double total = bytes_left(scans) + 1;
  const auto step = [&](Lane& lane) {
    // The one with most left goes next, so that all end together.
    const auto scan = std::ranges::max_element(
        scans, {}, [](const Chunker& one) { return one.exhausted() ? -1 : one.bytes_left(); });
    if (scan->exhausted() || rounds_.leaves_outdated()) return false;
    const auto place = static_cast<std::size_t>(scan - scans.begin());
    const std::optional<Chunk> chunk =
        scan->next(place == legs_.size() ? lane.source() : lane.target(legs_[place]->job),
                   {job_.throttle().chunk_limit().time});
    if (!chunk) return true;
    read(lane, place, *chunk);
    pay_for_comparing(job_.throttle(), *scan, *chunk);
    if (observer.progressed) observer.progressed(1 - bytes_left(scans) / total);
    return true;
  };
  rounds_.run_lanes(step, longest_scan);
  if (std::ranges::all_of(scans, &Chunker::exhausted) && !rounds_.leaves_outdated()) return digests;
  tries_left_ = job_.held().empty() ? 0 : tries_left_ - 1;
  return std::nullopt;
}

}  // namespace ballast::move
