#include "load/heat_map.h"

#include <algorithm>

namespace ballast::load {
namespace {

constexpr Seconds column_gap(5);
constexpr std::size_t most_columns = 120;
constexpr std::uint64_t most_rows = 64;

}  // namespace

void HeatMap::add(const Heat& heat, Clock::time_point now) {
  if (rates_.empty() ? heat.points.empty() : now - rates_.back().first < column_gap) return;
  for (PositionHeat& point : rates_.emplace_back(now, heat.points).second) {
    point.requests = heat.per_second(point.requests);
  }
  if (rates_.size() > most_columns) rates_.pop_front();
}

HeatMap::Grid HeatMap::grid(Clock::time_point now) const {
  Position first = max_position;
  Position last = min_position;
  for (const auto& [time, points] : rates_) {
    if (points.empty()) continue;
    first = std::min(first, points.front().position);
    last = std::max(last, points.back().position);
  }
  Grid grid;
  if (first > last) return grid;
  // Unsigned, since the positions may span all 64 bits.
  const auto start = static_cast<std::uint64_t>(first);
  const std::uint64_t extent = static_cast<std::uint64_t>(last) - start;
  const std::uint64_t width = extent / most_rows + 1;
  for (std::uint64_t row = 0; row <= extent / width; ++row) {
    const std::uint64_t offset = row * width;
    grid.rows.push_back(
        {static_cast<Position>(start + offset),
         static_cast<Position>(start + offset + std::min(width - 1, extent - offset))});
  }
  for (const auto& [time, points] : rates_) {
    Column& column = grid.columns.emplace_back(Column{now - time});
    for (const Range row : grid.rows) column.requests_per_s.push_back(load_in(points, row).total());
  }
  return grid;
}

}  // namespace ballast::load
