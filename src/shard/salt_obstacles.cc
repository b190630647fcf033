#include "shard/salt_obstacles.h"

#include <fmt/core.h>

#include "core/table_arrays.h"

namespace ballast::shard {
namespace {

const char* const obstacles_sql =
#include "embedded/salt_obstacles.sql.inc"
    ;

}  // namespace

std::vector<Finding> salt_obstacles(pg::Connection& connection,
                                    const std::vector<ShardedTable>& tables,
                                    const std::string& column) {
  std::vector<Finding> findings;
  for (const pg::Row row :
       connection.query(obstacles_sql, {names_array(tables), key_columns_array(tables), column})) {
    findings.push_back({true,
                        fmt::format("cannot salt by \"{}\"{}{}: {}", column,
                                    row.is_null(0) ? "" : " in table ", row.view(0), row.view(1)),
                        "Choose a column that the application sets, and that every unique index "
                        "and foreign key of its tables includes."});
  }
  return findings;
}

}  // namespace ballast::shard
