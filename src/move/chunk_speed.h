#pragma once

#include <cstdint>
#include <optional>

#include "core/units.h"

namespace ballast::move {

// Sizes the next chunk by how long the last one took.
class ChunkSpeed {
 public:
  // Below this, a chunk costs more to start and commit than to read.
  static constexpr double fewest_bytes = 16 << 10;

  void observe(double bytes, Seconds took);
  [[nodiscard]] double bytes_for(Seconds time) const;

 private:
  double bytes_ = 1 << 20;
  Seconds took_{0.125};
  std::int64_t chunks_ = 0;
  std::optional<Seconds> fixed_cost_;  // The least time taken since a chunk of the fewest bytes.
};

}  // namespace ballast::move
