#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// The hashes that key functions are made of. None takes a lock or allocates.
namespace ballast::hashes {

// What PARTITION BY HASH seeds a column's hash with, and what it then adds.
inline constexpr std::int64_t partition_seed = 0x7A5B22367996DCFD;
inline constexpr std::int64_t partition_offset = 0x49A0F4DD15E5A8E3;

// PostgreSQL's hashtextextended(). With seed 0, the lower half is hashtext().
[[nodiscard]] std::uint64_t postgres(std::string_view bytes, std::uint64_t seed);
// PostgreSQL's hashint8extended(), which its other integer types agree with.
[[nodiscard]] std::uint64_t postgres(std::int64_t value, std::uint64_t seed);

[[nodiscard]] std::uint32_t crc32(std::string_view bytes);
// MurmurHash3_x86_32 with seed 0.
[[nodiscard]] std::int32_t murmur3(std::string_view bytes);
// String.hashCode() of UTF-8 text, and Long.hashCode().
[[nodiscard]] std::int32_t java(std::string_view text);
[[nodiscard]] std::int32_t java(std::uint64_t value);
[[nodiscard]] std::array<unsigned char, 16> md5(std::string_view bytes);
[[nodiscard]] std::array<unsigned char, 20> sha1(std::string_view bytes);

}  // namespace ballast::hashes
