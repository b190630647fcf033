#pragma once

#include <optional>
#include <string>

#include "pg/connection.h"

namespace ballast::pg {

// Runs statements in an open transaction, which outlasts their failure. Gives the server's reason
// if it refuses.
std::optional<std::string> attempt(Connection& connection, const std::string& statements);

}  // namespace ballast::pg
