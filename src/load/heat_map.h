#pragma once

#include <deque>
#include <vector>

#include "load/heat.h"

namespace ballast::load {

// The recent past of a fleet's heat, as a grid of ranges and times.
class HeatMap {
 public:
  struct Column {
    Seconds age{};
    std::vector<double> requests_per_s;  // By row.
  };
  struct Grid {
    std::vector<Range> rows;
    std::vector<Column> columns;  // Oldest first.
  };

  // Keeps one column for every five seconds of the last ten minutes.
  void add(const Heat& heat, Clock::time_point now);
  // The rows are equally wide, and cover the positions that had requests.
  [[nodiscard]] Grid grid(Clock::time_point now) const;

 private:
  std::deque<std::pair<Clock::time_point, std::vector<PositionHeat>>> rates_;
};

}  // namespace ballast::load
