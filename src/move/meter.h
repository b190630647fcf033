#pragma once

#include <deque>

#include "catalog/moves.h"
#include "core/units.h"

namespace ballast::move {

// Works out rates and the time left from how progress changed over the last seconds.
class Meter {
 public:
  void observe(Clock::time_point now, catalog::Progress& progress);

 private:
  struct Sample {
    Clock::time_point time;
    double rows = 0;
    double bytes = 0;
    double fraction = 0;
  };
  std::deque<Sample> samples_;
};

}  // namespace ballast::move
