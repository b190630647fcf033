#pragma once

#include <string>
#include <vector>

#include "pg/connection.h"

namespace ballast::shard {

// One result for each statement, in few round trips. Outside a transaction, it never holds so many
// tables' locks that the server runs out of them.
[[nodiscard]] std::vector<pg::Result> execute_in_batches(
    pg::Connection& connection, const std::vector<std::string>& statements);

}  // namespace ballast::shard
