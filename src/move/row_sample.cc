#include "move/row_sample.h"

#include <fmt/core.h>

#include <algorithm>

namespace ballast::move {

std::string sampled_pages(const MovingTable& table, Side side) {
  constexpr double wanted = 300;
  double pages = 1;
  for (const shard::Leaf& leaf : (side == Side::source ? table.source() : table.target()).leaves)
    pages += static_cast<double>(leaf.pages);
  return fmt::format("{} TABLESAMPLE SYSTEM ({}) WHERE {} ORDER BY random()", table.from(side),
                     std::min(100.0, 100 * wanted / pages), table.in_slice());
}

void add_identities(const pg::Result& result, IdentitySet& rows) {
  for (const pg::Row row : result) rows.add(row.texts());
}

}  // namespace ballast::move
