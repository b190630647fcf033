#pragma once

#include <set>
#include <span>
#include <string>

#include "move/rounds.h"

namespace ballast::move {

// How a scan by pages finds the rows to repair. It may use both ways.
struct Search {
  // A condition on the source's rows. Those that meet it are copied before the target is read.
  std::string recent;
  // Lists both sides' rows into a sketch, which finds any difference that compare_budget holds.
  bool listing = false;
};

// Repairs what one scan of these tables finds, and gives their digests afterwards. Their identities
// must be unique. In the `clashing` ones, it deletes all that the sketch finds before copying any.
TableDigests repair_by_pages(Rounds& rounds, Leg& leg, std::span<const std::size_t> tables,
                             const Search& search, const std::set<std::size_t>& clashing);

}  // namespace ballast::move
