#pragma once

#include <string>
#include <vector>

#include "core/fleet.h"

// A list of tables as the text form of SQL arrays, to bind or to pass through sql::literal().
namespace ballast {

[[nodiscard]] std::string names_array(const std::vector<ShardedTable>& tables);
// Each table's sole_column().
[[nodiscard]] std::string key_columns_array(const std::vector<ShardedTable>& tables);

}  // namespace ballast
