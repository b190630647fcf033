#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "pg/connection.h"

// What one database has and another lacks. Nothing here changes either.
namespace ballast::control {

// Of these relations and all that is in these schemas, each quoted, those that `target` lacks, with
// their parts and whatever it also lacks that they need, short of other tables. As DumpScope names
// them.
[[nodiscard]] std::set<std::string> missing_objects(pg::Connection& source, pg::Connection& target,
                                                    const std::vector<std::string>& relations,
                                                    const std::set<std::string>& schemas);

// The source's partitions of these tables whose rows the target has no partition for, although it
// partitions the table in the same way. Call outside a transaction.
[[nodiscard]] std::vector<std::string> missing_partitions(pg::Connection& source,
                                                          pg::Connection& target,
                                                          const std::vector<ShardedTable>& tables);

}  // namespace ballast::control
