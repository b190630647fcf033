#include "move/chunk_speed.h"

#include <algorithm>

namespace ballast::move {
namespace {

constexpr Seconds usual_fixed_cost(0.02);  // At most, even on a busy server.
constexpr std::int64_t chunks_per_measurement = 64;

}  // namespace

void ChunkSpeed::observe(double bytes, Seconds took) {
  bytes_ = bytes;
  took_ = took;
  // It may have been a stall of the server, which larger chunks would not show to be over.
  if (++chunks_ % chunks_per_measurement == 0) fixed_cost_.reset();
  if (fixed_cost_ || bytes <= fewest_bytes)
    fixed_cost_ = std::min(took, fixed_cost_.value_or(took));
}

double ChunkSpeed::bytes_for(Seconds time) const {
  // Where merely planning a chunk takes long, as over many partitions, a smaller one gains nothing.
  if (fixed_cost_) time = std::max(time, *fixed_cost_ * 2 - usual_fixed_cost);
  const double growth = std::min(4.0, time / std::max(took_, Seconds(1e-6)));
  return std::max(bytes_ * growth, fewest_bytes);
}

}  // namespace ballast::move
