#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/range.h"

namespace ballast {

enum class KeyType : std::uint8_t { integer, text, uuid, timestamp, timestamptz, date };
enum class KeyHash : std::uint8_t { none, postgres, hashtext, crc32, murmur3, java, md5, sha1 };

// How a fleet turns a key into a position: hash it (or evaluate `sql`), shift the result right,
// and take it modulo `buckets`.
struct KeyFunction {
  KeyType type = KeyType::integer;
  KeyHash hash = KeyHash::none;
  std::int64_t buckets = 0;  // 0: the position is the hash.
  int shift = 0;
  std::string sql;  // An immutable expression of `key`, in place of the hash.
  // The types of a composite key's columns, else empty. Its `type` is text: see composite_key.h.
  std::vector<KeyType> parts;

  bool operator==(const KeyFunction&) const = default;
};

[[nodiscard]] std::string to_string(KeyHash hash);
[[nodiscard]] KeyHash parse_key_hash(std::string_view name);  // Fails with `invalid`.

// "bigint", "text", "uuid", "timestamp", "timestamptz" or "date".
[[nodiscard]] std::string sql_type(KeyType type);
// The key type for those names, and for pg_type.typname of a column's base type.
[[nodiscard]] std::optional<KeyType> key_type_of(std::string_view type_name);

// Fails with `invalid` if the parts do not fit together, such as hash "none" on text.
void validate(const KeyFunction& function);

// Every position that the function can give.
[[nodiscard]] Range domain(const KeyFunction& function);

// The key as `key::text` prints it in UTC with ISO dates ("007" becomes "7"). Pins and slices hold
// keys in this form. Fails with `invalid` if the text is no value of the type.
[[nodiscard]] std::string canonical_key(KeyType type, std::string_view key);
// The same for a fleet's key, which may be composite.
[[nodiscard]] std::string canonical_key(const KeyFunction& function, std::string_view key);

// Nothing if only a server can tell (`sql` is set) or the text is no value of the key's type.
// A composite key must be canonical. Takes no lock and allocates nothing.
[[nodiscard]] std::optional<Position> position_of(const KeyFunction& function,
                                                  std::string_view key);

// As parse_range(), cut to the domain. Where positions are times, a bound may be written as one:
// "2024-01-01..2025-01-01". Fails with `invalid`.
[[nodiscard]] Range parse_range(const KeyFunction& function, std::string_view text);

// Creates the hashes that PostgreSQL lacks, in the schema `ballast`.
[[nodiscard]] std::string_view hash_functions_sql();

// A bigint expression equal to position_of(), for a key given as the SQL expression `key`.
// Meant for search_path = pg_catalog. It may call what hash_functions_sql() creates.
[[nodiscard]] std::string position_sql(const KeyFunction& function, std::string_view key);

// Where positions rise with keys, so that an index on the key reaches a range: an SQL condition on
// `key` that holds exactly for the keys in `range`. Otherwise nothing.
[[nodiscard]] std::optional<std::string> key_range_sql(const KeyFunction& function,
                                                       std::string_view key, Range range);

}  // namespace ballast
