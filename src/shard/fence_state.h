#pragma once

#include <cstdint>
#include <string>

#include "core/key_function.h"
#include "pg/connection.h"

namespace ballast::shard {

// The first key of each move's advisory lock, as in schema/20_fence.sql. The second is the move.
inline constexpr std::int32_t lock_class = 1650551916;

// Lets the session change rows that the shard does not own, unseen by the application's triggers
// and foreign keys.
inline constexpr const char* mover_session_sql =
    "SET session_replication_role = replica; SET ballast.mover = 'on';";
inline constexpr const char* not_a_mover_sql =
    "current_setting('ballast.mover', true) IS DISTINCT FROM 'on'";

[[nodiscard]] std::string departure_sequence(std::int64_t move);

// Rewrites unsettled(), departures() and destination() from the shard's tables. Call in the
// transaction that changed which transfers are fenced.
void rewrite_fence(pg::Connection& connection, const KeyFunction& function);

}  // namespace ballast::shard
