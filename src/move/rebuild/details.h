#pragma once

#include <cstdint>
#include <string>

#include "shard/twin/twin.h"

namespace ballast::move {

// What the catalog keeps of a rebuild, as its move's details.
struct Rebuild {
  shard::Twin twin;
  std::string asked;  // The layout as the command gave it. Empty for `reclaim`.
  std::int64_t bytes_before = 0;
  // Measured after the swap.
  std::int64_t bytes_after = 0;
  std::int64_t live_bytes_after = 0;
};

[[nodiscard]] std::string to_details(const Rebuild& rebuild);
[[nodiscard]] Rebuild parse_rebuild(const std::string& details);

}  // namespace ballast::move
