#pragma once

#include <optional>
#include <string>

#include "core/error.h"
#include "pg/connection.h"

namespace ballast::pg {

// Runs statements in an open transaction, which outlasts their failure. Gives the server's error
// if it refuses.
std::optional<Error> attempt(Connection& connection, const std::string& statements);

}  // namespace ballast::pg
