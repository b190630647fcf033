#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "pg/connection.h"

namespace ballast::pg {

using Lsn = std::uint64_t;
[[nodiscard]] Lsn parse_lsn(std::string_view text);
[[nodiscard]] std::string format_lsn(Lsn lsn);

// The physical standbys that follow this server, as a relation to select from.
inline constexpr std::string_view standbys_sql =
    "(SELECT r.* FROM pg_stat_get_wal_senders() r, pg_stat_get_activity(r.pid) a"
    " WHERE a.datid IS NULL AND r.state IN ('streaming', 'catchup') AND r.replay_lsn IS NOT NULL)";

// Runs `statements`, which must end outside a transaction, and returns their results once all that
// this server has committed is flushed on every standby that could be promoted, and on at least
// `required` of them. Takes one round trip where there is no standby. Fails with `timed_out`,
// after the statements took effect.
std::vector<Result> execute_durably(Connection& connection, const std::string& statements,
                                    int required, Seconds limit);

}  // namespace ballast::pg
