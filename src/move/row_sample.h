#pragma once

#include <string>

#include "move/moving_table.h"
#include "pg/result.h"

namespace ballast::move {

// "FROM ... t WHERE ...": the slice's rows on a few hundred random pages, shuffled.
[[nodiscard]] std::string sampled_pages(const MovingTable& table, Side side);

// Each row of the result is an identity.
void add_identities(const pg::Result& result, IdentitySet& rows);

}  // namespace ballast::move
