#pragma once

#include <mutex>
#include <vector>

#include "move/identity_set.h"
#include "move/leg.h"

// One chunk's changes to an unsure table. They are in a transaction on the lane's target, while its
// source is in a savepoint.
namespace ballast::move {

inline constexpr const char* begin_repair_on_source_sql = "SAVEPOINT chunk;";

void begin_repair(Lane& lane, const Job& job);

// All take settled rows. The last does the work of both the others.
void delete_rows(Lane& lane, const Leg& leg, std::size_t table, const IdentitySet& rows);
pg::Volume copy_rows(Lane& lane, Leg& leg, std::size_t table, const IdentitySet& rows);
pg::Volume replace_rows(Lane& lane, Leg& leg, std::size_t table, const IdentitySet& rows);

void end_repair(Lane& lane, const Job& job, const std::string& last_on_target = {});
// The same, and counts so many rows as repaired. `mutex` guards the leg.
void end_counted_repair(Lane& lane, Leg& leg, std::size_t rows, std::mutex& mutex);

// Cuts rows into parts that are small enough for one statement on the target, and for the cap.
[[nodiscard]] std::vector<IdentitySet> parts_to_repair(IdentitySet rows, const MovingTable& table,
                                                       Job& job);

}  // namespace ballast::move
