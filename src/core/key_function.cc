#include "core/key_function.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <span>

#include "core/composite_key.h"
#include "core/error.h"
#include "core/hashes.h"
#include "core/key_value.h"
#include "core/text.h"

namespace ballast {
namespace {

constexpr std::array<std::string_view, 8> hash_names{"none",    "postgres", "hashtext", "crc32",
                                                     "murmur3", "java",     "md5",      "sha1"};
constexpr std::array<std::string_view, 6> type_names{"bigint",    "text",        "uuid",
                                                     "timestamp", "timestamptz", "date"};
constexpr std::int64_t most_key_buckets = std::int64_t{1} << 40;
// The years 1 to 9999, in seconds since 1970.
constexpr Range calendar{-62'135'596'800, 253'402'300'799};
constexpr std::int64_t microseconds_to_2000 = 10'957 * microseconds_per_day;

// What the hash can give, before shift and buckets.
Range hash_values(const KeyFunction& function) {
  switch (function.hash) {
    case KeyHash::none:
      return is_time(function.type) && function.sql.empty() ? calendar : Range{};
    case KeyHash::hashtext:
    case KeyHash::murmur3:
    case KeyHash::java:
      return {INT32_MIN, INT32_MAX};
    case KeyHash::crc32:
      return {0, UINT32_MAX};
    default:
      return {};
  }
}

Position from_signed(const KeyFunction& function, std::int64_t hash) {
  hash >>= function.shift;
  if (function.buckets == 0) return hash;
  const std::int64_t rest = hash % function.buckets;
  return rest < 0 ? rest + function.buckets : rest;
}

Position from_unsigned(const KeyFunction& function, std::uint64_t hash) {
  hash >>= function.shift;
  return static_cast<Position>(function.buckets == 0 ? hash : hash % function.buckets);
}

std::uint64_t big_endian(std::span<const unsigned char> bytes) {
  std::uint64_t value = 0;
  for (const unsigned char byte : bytes.first(8)) value = (value << 8U) | byte;
  return value;
}

Position from_digest(const KeyFunction& function, std::span<const unsigned char> digest) {
  if (function.buckets == 0 || function.shift > 0) {
    return from_unsigned(function, big_endian(digest));
  }
  Position rest = 0;
  for (const unsigned char byte : digest) rest = ((rest * 256) + byte) % function.buckets;
  return rest;
}

template <typename Value>
Position partition_position(const KeyFunction& function, Value value) {
  return from_unsigned(function,
                       hashes::postgres(value, hashes::partition_seed) + hashes::partition_offset);
}

std::optional<Position> text_position(const KeyFunction& function, std::string_view text) {
  switch (function.hash) {
    case KeyHash::postgres:
      return partition_position(function, text);
    case KeyHash::hashtext:
      return from_signed(function, static_cast<std::int32_t>(hashes::postgres(text, 0)));
    case KeyHash::crc32:
      return from_signed(function, hashes::crc32(text));
    case KeyHash::murmur3:
      return from_signed(function, hashes::murmur3(text));
    case KeyHash::java:
      return from_signed(function, hashes::java(text));
    case KeyHash::md5:
      return from_digest(function, hashes::md5(text));
    case KeyHash::sha1:
      return from_digest(function, hashes::sha1(text));
    default:
      return std::nullopt;
  }
}

std::optional<Position> integer_position(const KeyFunction& function, std::int64_t value) {
  if (function.hash == KeyHash::none) return from_signed(function, value);
  if (function.hash == KeyHash::postgres) return partition_position(function, value);
  if (function.hash == KeyHash::java) {
    return from_signed(function, hashes::java(static_cast<std::uint64_t>(value)));
  }
  std::array<char, 20> digits{};
  return text_position(function,
                       {digits.begin(), std::to_chars(digits.begin(), digits.end(), value).ptr});
}

std::optional<Position> uuid_position(const KeyFunction& function, const Uuid& uuid) {
  if (function.hash == KeyHash::postgres) {
    return text_position(function, {reinterpret_cast<const char*>(uuid.data()), uuid.size()});
  }
  if (function.hash == KeyHash::java) {
    return from_signed(function,
                       hashes::java(big_endian(uuid) ^ big_endian(std::span(uuid).last(8))));
  }
  const std::array<char, 36> text = format_uuid(uuid);
  return text_position(function, {text.data(), text.size()});
}

Position time_position(const KeyFunction& function, std::int64_t microseconds) {
  if (function.hash == KeyHash::none) {
    const std::int64_t seconds = (microseconds / microseconds_per_second) -
                                 (microseconds % microseconds_per_second < 0 ? 1 : 0);
    return from_signed(function, std::clamp(seconds, calendar.first, calendar.last));
  }
  // PostgreSQL hashes what it stores: days or microseconds since 2000.
  const bool finite = microseconds != infinite_past && microseconds != infinite_future;
  const std::int64_t stored = finite ? microseconds - microseconds_to_2000 : microseconds;
  if (function.type != KeyType::date) return partition_position(function, stored);
  return partition_position(function, finite ? stored / microseconds_per_day : stored >> 32);
}

}  // namespace

std::string to_string(KeyHash hash) {
  return std::string(hash_names.at(static_cast<std::size_t>(hash)));
}

KeyHash parse_key_hash(std::string_view name) {
  const auto* const found = std::find(hash_names.begin(), hash_names.end(), to_lower(trim(name)));
  if (found != hash_names.end()) return static_cast<KeyHash>(found - hash_names.begin());
  throw Error(ErrorKind::invalid, fmt::format("unknown hash \"{}\"", name),
              fmt::format("The hashes are {}.", join({hash_names.begin(), hash_names.end()}, ", ")),
              R"(Name one of those, or give your own as sql = "an expression of key".)");
}

std::string sql_type(KeyType type) {
  return std::string(type_names.at(static_cast<std::size_t>(type)));
}

std::optional<KeyType> key_type_of(std::string_view type_name) {
  if (type_name == "int2" || type_name == "int4" || type_name == "int8") return KeyType::integer;
  if (type_name == "varchar" || type_name == "bpchar") return KeyType::text;
  const auto* const found = std::find(type_names.begin(), type_names.end(), type_name);
  if (found == type_names.end()) return std::nullopt;
  return static_cast<KeyType>(found - type_names.begin());
}

void validate(const KeyFunction& function) {
  const auto require = [](bool holds, const std::string& message, const std::string& hint) {
    if (!holds) throw Error(ErrorKind::invalid, message, "", hint);
  };
  require(function.buckets >= 0 && function.buckets <= most_key_buckets,
          fmt::format("cannot have {} buckets", function.buckets),
          "Give a number from 1 to 2^40, or leave \"buckets\" out.");
  const int bits = hash_values(function).last <= UINT32_MAX ? 32 : 64;
  require(function.shift >= 0 && function.shift < bits,
          fmt::format("cannot shift by {} bits", function.shift),
          fmt::format("Give a shift from 0 to {}.", bits - 1));
  if (!function.sql.empty()) {
    require(function.hash == KeyHash::none, R"(the key has both "hash" and "sql")",
            R"(The expression takes the place of the hash: remove one of them.)");
    return;
  }
  const std::string misfit = fmt::format(R"(hash "{}" does not apply to a key of type {})",
                                         to_string(function.hash), sql_type(function.type));
  if (!function.parts.empty()) {
    require(function.hash != KeyHash::none, R"(hash "none" does not apply to a composite key)",
            R"(Name a hash for its text, such as "postgres", or give an expression in "sql".)");
  } else if (is_time(function.type)) {
    require(function.hash <= KeyHash::postgres, misfit,
            R"(Use "none" for ranges of time, "postgres", or an expression in "sql".)");
  } else {
    require(function.hash != KeyHash::none || function.type == KeyType::integer, misfit,
            R"(Name the hash that the application uses, such as "postgres", or give it in "sql".)");
  }
}

Range domain(const KeyFunction& function) {
  if (function.buckets > 0) return {0, function.buckets - 1};
  const Range values = hash_values(function);
  if (function.shift > 0 && function.hash != KeyHash::none && values == Range{}) {
    return {0, from_unsigned(function, UINT64_MAX)};
  }
  return {values.first >> function.shift, values.last >> function.shift};
}

std::string canonical_key(KeyType type, std::string_view key) {
  const char* example = "a whole number that fits in 64 bits";
  if (type == KeyType::text) return std::string(key);
  if (type == KeyType::integer) {
    if (const auto value = parse_integer(trim(key))) return std::to_string(*value);
  } else if (type == KeyType::uuid) {
    if (const auto uuid = parse_uuid(trim(key))) return {format_uuid(*uuid).data(), 36};
    example = "32 hexadecimal digits, with or without hyphens";
  } else {
    if (const auto time = parse_time(type, key)) return format_time(type, time->microseconds);
    example = R"("2024-01-31" or "2024-01-31 12:00:00+00")";
  }
  throw Error(ErrorKind::invalid, fmt::format("invalid key \"{}\"", key),
              fmt::format("The fleet's key has type {}.", sql_type(type)),
              fmt::format("Write {}.", example));
}

std::string canonical_key(const KeyFunction& function, std::string_view key) {
  if (function.parts.empty()) return canonical_key(function.type, key);
  return composite_key(function.parts, composite_values(key));
}

std::optional<Position> position_of(const KeyFunction& function, std::string_view key) {
  if (!function.sql.empty()) return std::nullopt;
  if (function.type == KeyType::text) return text_position(function, key);
  if (function.type == KeyType::integer) {
    const auto value = parse_integer(trim(key));
    return value ? integer_position(function, *value) : std::nullopt;
  }
  if (function.type == KeyType::uuid) {
    const auto uuid = parse_uuid(key);
    return uuid ? uuid_position(function, *uuid) : std::nullopt;
  }
  // Without a zone, the moment depends on the session that the key came from.
  const auto time = parse_time(function.type, key);
  if (!time || time->needs_zone) return std::nullopt;
  return time_position(function, time->microseconds);
}

Range parse_range(const KeyFunction& function, std::string_view text) {
  const auto bound = [&function](std::string_view part) {
    const bool timed = is_time(function.type) && key_range_sql(function, "key", Range{});
    const auto time = timed ? parse_time(function.type, part) : std::nullopt;
    return time ? std::to_string(time_position(function, time->microseconds)) : std::string(part);
  };
  const std::size_t dots = text.find("..");
  const Range range =
      parse_range(dots == std::string_view::npos
                      ? bound(text)
                      : bound(text.substr(0, dots)) + ".." + bound(text.substr(dots + 2)));
  const Range all = domain(function);
  if (range.first > all.last || range.last < all.first) {
    throw Error(ErrorKind::invalid, fmt::format("no key has a position in \"{}\"", text), "",
                fmt::format("Name a range inside {}.", to_string(all)));
  }
  return {std::max(range.first, all.first), std::min(range.last, all.last)};
}

}  // namespace ballast
