#pragma once

#include <vector>

#include "plan/packing.h"

// What each bin should hold, reasoning as if data were a fluid.
namespace ballast::plan {

// Sets the bins' bands, and gives the layout to start from. Where the plain band is out of reach,
// because of an item too large for any bin, fixed items, or bins that can take no more, those bins
// get what they must have and the others share the rest. Such an item is fixed in a bin of its own.
[[nodiscard]] Layout set_bands(Problem& problem, double tolerance);

// Widens the bands to what the budget can reach.
void fit_budget(Problem& problem, const Layout& start);

// No layout inside the bands moves fewer bytes.
[[nodiscard]] double least_bytes(const Layout& start);

// What each bin should give or take in one dimension: the least in total that reaches the bands,
// shared out so that the bins end as level as that allows.
struct Quotas {
  std::size_t dimension = 0;
  std::vector<double> give;
  std::vector<double> take;
};
// For the dimension that is furthest out.
[[nodiscard]] Quotas quotas_for(const Layout& start);

}  // namespace ballast::plan
