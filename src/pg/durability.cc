#include "pg/durability.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "os/interrupt.h"

namespace ballast::pg {
namespace {

std::string flushed_sql(const std::string& lsn) {
  return fmt::format(
      "SELECT lsn, count(s.pid), count(*) FILTER (WHERE s.flush_lsn >= lsn)"
      " FROM {} AS lsn LEFT JOIN {} s ON true GROUP BY lsn",
      lsn, standbys_sql);
}

}  // namespace

Lsn parse_lsn(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos) return 0;
  const auto half = [](std::string_view hex) { return std::stoull(std::string(hex), nullptr, 16); };
  return half(text.substr(0, slash)) << 32U | half(text.substr(slash + 1));
}

std::string format_lsn(Lsn lsn) { return fmt::format("{:X}/{:X}", lsn >> 32U, lsn & 0xFFFFFFFFU); }

std::vector<Result> execute_durably(Connection& connection, const std::string& statements,
                                    int required, Seconds limit) {
  const auto deadline = after(limit);
  // Planning this would take as long as the commit does.
  const std::string& flushed = connection.prepared(flushed_sql("pg_current_wal_flush_lsn()"));
  std::vector<Result> results = connection.execute_all(statements + "; EXECUTE " + flushed);
  Result state = std::move(results.back());
  results.pop_back();
  const std::string lsn = state[0].text(0);
  // A standby that drops out while we wait could still be promoted, so it keeps counting.
  std::int64_t needed = required;
  for (Seconds pause(0.0001);; pause = std::min(pause * 1.5, Seconds(0.05))) {
    needed = std::max(needed, state[0].integer(1));
    if (state[0].integer(2) >= needed) return results;
    if (Clock::now() >= deadline) {
      throw Error(ErrorKind::timed_out,
                  fmt::format("the standbys of {} did not confirm in {}", connection.label(),
                              format_duration(limit)),
                  fmt::format("{} of {} have flushed {}.", state[0].integer(2), needed, lsn),
                  "See pg_stat_replication there, and bring the standby back.");
    }
    os::sleep_for(pause);
    state = connection.execute(flushed_sql(fmt::format("CAST('{}' AS pg_lsn)", lsn)));
  }
}

}  // namespace ballast::pg
