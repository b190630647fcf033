#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "catalog/moves.h"
#include "core/error.h"

namespace ballast::move {

enum class Goal : std::uint8_t {
  ready,     // Copied and proved; nothing more.
  reproved,  // As `ready`, with a fresh proof.
  repaired,  // As `reproved`, after reconciling whatever differs.
  switched,
};

// Claims moves that travel together, and takes them from whatever stage they are in to `goal`, or
// to `aborted` once an abort is requested. The rest of their convoy comes along as far as `ready`,
// and the rest of a rekey all the way. Retries passing failures for a while, and is safe to call
// again after any failure. Gives the failures, by move: `superseded` if another worker holds a move
// or takes it over. `party` has each unfinished move that travels with them.
std::map<std::int64_t, Error> drive(const std::string& catalog_url,
                                    const std::vector<catalog::Move>& party,
                                    const std::set<std::int64_t>& moves, Goal goal);

}  // namespace ballast::move
