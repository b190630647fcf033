#pragma once

#include <mutex>
#include <string>

#include "move/leg.h"

// What a rollback's old copy lacks is mostly the rows written since the switch, and their xmin
// finds those without a hash. It misses deletes, and transactions from before the switch, so only a
// comparison can say that the copy is whole again.
namespace ballast::move {

// The move is a rollback that has found its whole slice on the target.
[[nodiscard]] bool has_old_copy(const Leg& leg);
// Nothing has been done about that copy yet.
[[nodiscard]] bool starts_from_old_copy(const Leg& leg);

// A sample of the old copy has a row that the source lacks, so recent rows alone will not mend it.
// A small table is not sampled. Its identity must be unique.
[[nodiscard]] bool shows_deletes(const MovingTable& table, Job& job);

// A condition for those rows. It leaves out what is written from now on, so rounds must be
// following their tables.
[[nodiscard]] std::string recent_rows_sql(Job& job);

// Copies one of parts_to_repair() again, and counts it as repaired. `mutex` guards the leg.
pg::Volume copy_recent(Lane& lane, Leg& leg, std::size_t table, IdentitySet rows,
                       std::mutex& mutex);

}  // namespace ballast::move
