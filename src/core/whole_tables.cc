#include "core/whole_tables.h"

#include <algorithm>

namespace ballast {

bool has_whole_tables(const Fleet& fleet) {
  return std::ranges::any_of(fleet.tables,
                             [](const ShardedTable& table) { return table.position.has_value(); });
}

std::vector<ShardedTable> tables_in(const Fleet& fleet, const Slice& slice) {
  std::vector<ShardedTable> tables;
  for (const ShardedTable& table : fleet.tables) {
    if (!table.position || slice.ranges.contains(*table.position)) tables.push_back(table);
  }
  return tables;
}

}  // namespace ballast
