#pragma once

#include <mutex>
#include <vector>

#include "catalog/proofs.h"
#include "move/chunker.h"
#include "move/leg.h"

// What a rollback's old copy lacks is mostly the rows written since the switch, and their xmin
// finds those without a hash. It misses deletes, and transactions from before the switch, so only a
// comparison can say that the copy is whole again.
namespace ballast::move {

// The move is a rollback, and nothing has been done about its old copy yet.
[[nodiscard]] bool starts_from_old_copy(const Leg& leg);

// A sample of the old copy has a row that the source lacks, so recent rows alone will not mend it.
// A small table is not sampled. Its identity must be unique.
[[nodiscard]] bool shows_deletes(const MovingTable& table, Job& job);

// A condition for those rows. It leaves out what is written from now on, so rounds must be
// following their tables.
[[nodiscard]] std::string recent_rows_sql(Job& job);

// Few enough of them for one statement on the target, and for the cap.
struct RecentRows {
  std::size_t table = 0;
  IdentitySet rows;
};

struct SearchedChunk {
  catalog::Digest digest;  // Of all its rows on the source.
  std::vector<RecentRows> recent;
};

// One scan finds both. All of the chunk's identities must fit in memory.
[[nodiscard]] SearchedChunk search_chunk(Lane& lane, const Leg& leg, std::size_t table,
                                         const Chunk& chunk, const std::string& recent);

// Copies them again, and counts them as repaired. `mutex` guards the leg.
pg::Volume copy_again(Lane& lane, Leg& leg, RecentRows recent, std::mutex& mutex);

}  // namespace ballast::move
