#include "pg/maintenance.h"

#include <libpq-fe.h>

#include <optional>

#include "core/error.h"
#include "os/log.h"
#include "pg/watched.h"

namespace ballast::pg {
namespace {

// Shorter waits are normal while VACUUM cuts a table's file.
constexpr int looks_before_yielding = 3;

constexpr const char* blocks_anybody_sql =
    "SELECT FROM pg_locks WHERE NOT granted AND $1::integer = ANY (pg_blocking_pids(pid))";

}  // namespace

void maintain(Connection& connection, const std::string& statement) {
  const std::string pinned =
      connection.execute_all("SHOW search_path; RESET search_path")[0][0].text(0);
  const int pid = PQbackendPID(connection.native());
  std::optional<Connection> watcher;
  int looks = 0;
  try {
    execute_watched(connection, statement, [&] {
      if (looks == looks_before_yielding) return;
      if (!watcher) watcher.emplace(connection.address());
      looks = watcher->query(blocks_anybody_sql, {pid}).empty() ? 0 : looks + 1;
      if (looks == looks_before_yielding) watcher->query("SELECT pg_cancel_backend($1)", {pid});
    });
  } catch (const Error& error) {
    if (looks != looks_before_yielding || error.sqlstate() != "57014") {
      connection.close();
      throw;
    }
    log::info("left {} on {} to autovacuum, since another session needs the table", statement,
              connection.label());
  }
  connection.execute("SET search_path = " + pinned);
}

}  // namespace ballast::pg
