#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "pg/connection.h"

// Keeps a move's target from issuing an id that the source has issued (B23).
namespace ballast::shard {

// The target issues only values from `limit` on, so all is well until the source reaches it.
struct SequenceMark {
  std::string sequence;  // On the source, quoted and qualified.
  std::int64_t limit = 0;
  bool ascending = true;
};

// Advances each of the target's sequences that could repeat a value of the source's: along its own
// stride, past the source's value and some headroom, and never backwards. Leaves disjoint ones
// alone, and takes no lock where the target is ahead already. Call before each attempt to cut over,
// outside a transaction. Fails with `timed_out` if a sequence stayed in use, or with `refused` if
// it has no room left. `fleet` lists only the whole tables that move.
// With `every`, it also advances those that issue keys or that preflight had to find disjoint.
[[nodiscard]] std::vector<SequenceMark> advance_sequences(const Fleet& fleet,
                                                          pg::Connection& source,
                                                          pg::Connection& target,
                                                          bool every = false);

// Statements for the source that end in a boolean, to be true once the slice's writers are stopped.
// If it is false, let them go on, and start again from advance_sequences().
[[nodiscard]] std::string headroom_left_sql(const std::vector<SequenceMark>& marks);

}  // namespace ballast::shard
