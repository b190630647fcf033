#pragma once

#include "plan/bands.h"
#include "plan/packing.h"

// The greedy steps before and after the search. Each uses up the quotas that it meets.
namespace ballast::plan {

// Moves the items that fit the quotas whole: cold ones for bytes, and hot ones for load.
void move_whole(Layout& layout, Quotas& quotas);

// Meets what is left of the quotas with runs of joined items. A split costs `split_price`.
void move_runs(Layout& layout, Quotas& quotas, double split_price);

// Moves whatever is still in a draining bin, as far as the hard limits allow.
void empty_draining(Layout& layout);

// Folds slivers of moves into larger moves from the same bin, where no band suffers.
void fold_slivers(Layout& layout);

// Sends empty spans along with the moves that there are, from bins that have many to bins that
// have few: they cost nothing now, and may fill later (B40).
void spread_empty(Layout& layout, const std::vector<int>& empty_items);

}  // namespace ballast::plan
