#pragma once

#include <string>

#include "cli/command.h"
#include "pg/connection.h"

namespace ballast::cli {

// The config file's path: --config, BALLAST_CONFIG, or ballast.toml in the current folder.
[[nodiscard]] std::string config_path(const Arguments& arguments);

// From --catalog, BALLAST_CATALOG, or the config file. Fails with `invalid` if none gives it.
[[nodiscard]] std::string catalog_url(const Arguments& arguments);

[[nodiscard]] pg::Connection open_catalog(const Arguments& arguments);

}  // namespace ballast::cli
