#pragma once

#include "move/identity_set.h"
#include "move/leg.h"

// One chunk's changes to an unsure table. They are in a transaction on the lane's target, while its
// source is in a savepoint.
namespace ballast::move {

inline constexpr const char* begin_repair_on_source_sql = "SAVEPOINT chunk;";

// Both take settled rows.
void delete_rows(Lane& lane, const Leg& leg, std::size_t table, const IdentitySet& rows);
pg::Volume replace_rows(Lane& lane, Leg& leg, std::size_t table, const IdentitySet& rows);

void end_repair(Lane& lane, const Job& job, const std::string& last_on_target = {});

}  // namespace ballast::move
