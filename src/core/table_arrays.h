#pragma once

#include <string>
#include <vector>

#include "core/fleet.h"

// A list of tables as the text form of SQL arrays, to bind or to pass through sql::literal().
namespace ballast {

[[nodiscard]] std::string names_array(const std::vector<ShardedTable>& tables);
// Each table's sole_column().
[[nodiscard]] std::string key_columns_array(const std::vector<ShardedTable>& tables);
// Each table's shard columns, as the text of an array in turn.
[[nodiscard]] std::string key_column_lists_array(const std::vector<ShardedTable>& tables);

}  // namespace ballast
