#pragma once

#include <set>

#include "move/rounds.h"

// What a rollback's old copy lacks is mostly the rows written since the switch, and their xmin
// finds those without a hash. It misses deletes, and transactions from before the switch, so only a
// comparison can say that the copy is whole again.
namespace ballast::move {

// The move is a rollback, and nothing has been done about its old copy yet.
[[nodiscard]] bool starts_from_old_copy(const Leg& leg);

// Copies those rows again, and counts them as repaired. Rounds must be following the tables.
void copy_recent_rows(Rounds& rounds, Leg& leg, const std::set<std::size_t>& tables);

}  // namespace ballast::move
