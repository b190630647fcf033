#pragma once

#include <optional>
#include <string>

#include "pg/connection.h"

namespace ballast::catalog {

// Keeps a plan's document, so that it can go on without its file.
void save_plan(pg::Connection& catalog, const std::string& id, const std::string& document);

// The document of the plan that the latest planned move belongs to.
[[nodiscard]] std::optional<std::string> load_latest_plan(pg::Connection& catalog);

}  // namespace ballast::catalog
