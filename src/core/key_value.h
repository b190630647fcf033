#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "core/key_function.h"

// The text forms of uuid and time keys. The parsers allocate nothing.
namespace ballast {

using Uuid = std::array<unsigned char, 16>;
[[nodiscard]] std::optional<Uuid> parse_uuid(std::string_view text);
[[nodiscard]] std::array<char, 36> format_uuid(const Uuid& uuid);

[[nodiscard]] inline bool is_time(KeyType type) { return type >= KeyType::timestamp; }

inline constexpr std::int64_t microseconds_per_second = 1'000'000;
inline constexpr std::int64_t microseconds_per_day = 86'400 * microseconds_per_second;
inline constexpr std::int64_t infinite_past = std::numeric_limits<std::int64_t>::min();
inline constexpr std::int64_t infinite_future = std::numeric_limits<std::int64_t>::max();

struct Time {
  std::int64_t microseconds = 0;  // Since 1970, or one of the infinities.
  bool needs_zone = false;        // A timestamptz that named none, read as UTC.
};

// ISO 8601 in the years 1 to 9999, or an infinity.
[[nodiscard]] std::optional<Time> parse_time(KeyType type, std::string_view text);
[[nodiscard]] std::string format_time(KeyType type, std::int64_t microseconds);

}  // namespace ballast
