#include "core/table_arrays.h"

#include "core/sql_text.h"

namespace ballast {

std::string names_array(const std::vector<ShardedTable>& tables) {
  std::string array = "{";
  for (const ShardedTable& table : tables) sql::append_array_element(array, table.name.sql());
  return array + "}";
}

std::string key_columns_array(const std::vector<ShardedTable>& tables) {
  std::string array = "{";
  for (const ShardedTable& table : tables) sql::append_array_element(array, table.sole_column());
  return array + "}";
}

std::string key_column_lists_array(const std::vector<ShardedTable>& tables) {
  std::string array = "{";
  for (const ShardedTable& table : tables) {
    sql::append_array_element(array, sql::array(table.key_columns));
  }
  return array + "}";
}

}  // namespace ballast
