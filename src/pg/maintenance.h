#pragma once

#include <string>

#include "pg/connection.h"

namespace ballast::pg {

// Runs VACUUM or ANALYZE, outside a transaction, on the search_path that the role normally has:
// the functions behind an index may rely on it. Like autovacuum, it gives up if it keeps another
// session waiting: behind waiting DDL the whole application would queue (I6).
void maintain(Connection& connection, const std::string& statement);

}  // namespace ballast::pg
