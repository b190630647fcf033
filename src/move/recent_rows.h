#pragma once

#include <mutex>
#include <set>

#include "catalog/proofs.h"
#include "move/chunker.h"
#include "move/rounds.h"

// What a rollback's old copy lacks is mostly the rows written since the switch, and their xmin
// finds those without a hash. It misses deletes, and transactions from before the switch, so only a
// comparison can say that the copy is whole again.
namespace ballast::move {

// The move is a rollback, and nothing has been done about its old copy yet.
[[nodiscard]] bool starts_from_old_copy(const Leg& leg);

// Finds those rows by pages, copies them again, and counts them as repaired. Rounds must be
// following the tables.
void copy_recent_rows(Rounds& rounds, Leg& leg, const std::set<std::size_t>& tables);

// Whether each range of the table has few enough rows to hold their identities.
[[nodiscard]] bool can_refresh_ranges(const MovingTable& table, Job& job);

struct RefreshedRange {
  catalog::Digest source;
  pg::Volume copied;
};

// Finds a range's recent rows in the scan that reads its digest on the source, copies them again,
// and counts them as repaired. `mutex` guards the leg.
RefreshedRange refresh_range(Lane& lane, Leg& leg, std::size_t table, const Chunk& range,
                             std::mutex& mutex);

}  // namespace ballast::move
