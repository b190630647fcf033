#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace ballast {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

[[nodiscard]] inline Clock::time_point after(Seconds wait) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(wait);
}
[[nodiscard]] inline std::int64_t whole_milliseconds(Seconds time) {
  return std::chrono::ceil<std::chrono::milliseconds>(time).count();
}

// A cap per second on a copy or a cleanup.
struct Rate {
  enum class Unit : std::uint8_t { automatic, unlimited, rows, bytes };
  Unit unit = Unit::automatic;  // `automatic` has no cap but follows feedback; `unlimited` neither.
  double per_second = 0;

  bool operator==(const Rate&) const = default;
};

// Each parser fails with `invalid`.
// "600GB", "1.5 TB", "64MiB". As in PostgreSQL, each unit is 1024 of the one before.
[[nodiscard]] std::int64_t parse_bytes(std::string_view text);
// "500ms", "30s", "5m", "24h", "7d", or "0".
[[nodiscard]] Seconds parse_duration(std::string_view text);
// "20000rows", "50MB", "auto" or "unlimited", with or without "/s".
[[nodiscard]] Rate parse_rate(std::string_view text);

[[nodiscard]] std::string format_bytes(double bytes);
[[nodiscard]] std::string format_duration(Seconds time);
// "1,234,567"
[[nodiscard]] std::string format_count(std::int64_t count);

}  // namespace ballast
