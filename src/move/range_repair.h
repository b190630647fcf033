#pragma once

#include <set>
#include <string>

#include "move/rounds.h"

namespace ballast::move {

struct RangeWork {
  std::set<std::size_t> tables;
  // Those in which a stale row of any range may hold a unique value that a current row needs.
  std::set<std::size_t> clashing;
  // Those that probably differ only in the source's rows that meet the condition `recent`.
  std::set<std::size_t> likely_equal;
  std::string recent;
};

// Compares tables in the order of their identities, and repairs each range as it goes. That takes
// any number of differences.
void repair_by_ranges(Rounds& rounds, Leg& leg, RangeWork work);

}  // namespace ballast::move
