#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "core/stats.h"

namespace ballast::load {

struct Forecast {
  double disk_bytes = 0;
  std::optional<double> bytes_per_s;  // Nothing with under an hour of history.
  std::optional<Seconds> full_in;     // Nothing without a capacity, or without growth.
};

// Extends the growth of the shard's database in a straight line, leaving out what moves did.
// `history` is oldest first.
[[nodiscard]] Forecast forecast(const std::vector<Stats>& history, const Shard& shard);

// `shard "c" reaches its limit in 9 weeks`, or empty.
[[nodiscard]] std::string describe(const Forecast& forecast, const Shard& shard);

}  // namespace ballast::load
