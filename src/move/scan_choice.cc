#include "move/scan_choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "move/chunker.h"
#include "move/settings.h"
#include "move/whole/reached.h"

namespace ballast::move {
namespace {

constexpr std::int64_t largest_lone_range = 32 << 20;
// A scan starts again after a failure or a change to its tables, and ranges do not.
constexpr int most_scans_cut_short = 3;

std::int64_t largest_side(const MovingTable& table) {
  return std::max(table.source().bytes(), table.target().bytes());
}

// What one statement reads to find all of the slice's rows, on the side where that is more.
double lone_range_bytes(Leg& leg, const MovingTable& table) {
  const auto reached = [&](Side side, const shard::Table& described) {
    return bytes_of(reached_pages({&leg}, side, table, described));
  };
  const double pages =
      std::max(reached(Side::source, table.source()), reached(Side::target, table.target()));
  if (!table.index_reaches_slice()) return pages;
  return std::min(pages, by_identity(table, leg.job.control(Side::source)).bytes);
}

// Otherwise an index reaches the slice for less.
bool cheaper_by_pages(const MovingTable& table, Job& job) {
  const std::int64_t on_target = table.target().bytes();
  if (table.index_reaches_slice() && !table.ordered().empty() &&
      on_target > job.settings().bytes(setting::whole_scan_limit) &&
      static_cast<double>(on_target) > static_cast<double>(table.source().bytes()) * index_penalty)
    return false;
  const std::vector<Stretch> walk =
      cheapest_walk(table, job.control(Side::source), job.chunk_bytes());
  return walk.empty() || walk.front().leaf != nullptr;
}

}  // namespace

std::span<const std::size_t> fitting_one_scan(std::span<const std::size_t> wanted,
                                              const std::vector<MovingTable>& tables, Job& job) {
  if (job.settings().text(setting::proof_order) == "keys" ||
      job.setbacks().scans_cut_short >= most_scans_cut_short)
    return {};
  // An interrupted scan starts again, so a large table has one to itself.
  std::int64_t room = job.settings().bytes(setting::whole_scan_limit);
  std::size_t count = 0;
  for (const std::size_t index : wanted) {
    room -= largest_side(tables[index]);
    if ((room < 0 && count > 0) || !cheaper_by_pages(tables[index], job)) break;
    ++count;
  }
  return wanted.first(count);
}

void require_comparable(Leg& leg) {
  const auto most = static_cast<double>(
      std::max(leg.job.settings().bytes(setting::whole_scan_limit), largest_lone_range));
  for (const MovingTable& table : leg.tables) {
    if (!table.ordered().empty() || lone_range_bytes(leg, table) <= most) continue;
    throw catalog::Abandon(
        {ErrorKind::refused,
         fmt::format("table \"{}\" is past whole_scan_limit, and cannot be compared range by range",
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

}  // namespace ballast::move
