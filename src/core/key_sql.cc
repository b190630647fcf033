// The half of key_function.h that writes SQL. Every expression is immutable and free of subqueries,
// so that PostgreSQL inlines ballast.position_of().

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cctype>

#include "core/hashes.h"
#include "core/key_function.h"
#include "core/key_value.h"
#include "core/text.h"

namespace ballast {
namespace {

bool power_of_two(std::int64_t number) {
  return std::has_single_bit(static_cast<std::uint64_t>(number));
}

bool in_word(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter == '$' || letter >= 0x80;
}

// The length of the word, quoted text, comment or single character that `text` starts with.
std::size_t token_size(std::string_view text) {
  const auto through = [text](std::string_view end, std::size_t from) {
    return std::min(text.find(end, from), text.size() - end.size()) + end.size();
  };
  if (text.starts_with("E'") || text.starts_with("e'")) {
    std::size_t at = 2;
    while (at < text.size() && (text[at] != '\'' || text.substr(at, 2) == "''")) {
      at += text[at] == '\\' || text[at] == '\'' ? 2 : 1;
    }
    return std::min(at + 1, text.size());
  }
  if (text[0] == '\'' || text[0] == '"') return through(text.substr(0, 1), 1);
  if (text.starts_with("--")) return through("\n", 2);
  if (text.starts_with("/*")) return through("*/", 2);
  if (text[0] == '$') return through(text.substr(0, through("$", 1)), through("$", 1));
  return std::max<std::size_t>(1,
                               std::find_if_not(text.begin(), text.end(), in_word) - text.begin());
}

std::string with_key(std::string_view expression, const std::string& key) {
  std::string result;
  while (!expression.empty()) {
    const std::string_view token = expression.substr(0, token_size(expression));
    const bool named = (to_lower(token) == "key" || token == "\"key\"") && !result.ends_with('.');
    result += named ? key : token;
    expression.remove_prefix(token.size());
  }
  // The line break ends any comment.
  return fmt::format("({}\n)::bigint", result);
}

std::string from_signed(const KeyFunction& function, std::string hash) {
  if (function.shift > 0) hash = fmt::format("({} >> {})", hash, function.shift);
  if (function.buckets == 0) return hash;
  if (power_of_two(function.buckets)) return fmt::format("({} & {})", hash, function.buckets - 1);
  return fmt::format("(({0} % {1} + {1}) % {1})", hash, function.buckets);
}

// For a hash whose sign bit is only its highest bit, unless there are buckets and no shift.
std::string from_unsigned(KeyFunction function, std::string hash) {
  if (function.shift > 0) {
    hash = fmt::format("(({} >> {}) & {})", hash, function.shift, UINT64_MAX >> function.shift);
  }
  function.shift = 0;
  return from_signed(function, hash);
}

std::string hex_number(const std::string& digits) {
  return fmt::format("('x' || {})::bit(64)::bigint", digits);
}

std::string from_digest(const KeyFunction& function, const std::string& digest) {
  if (function.buckets == 0 || function.shift > 0) {
    return from_unsigned(function, hex_number(digest));
  }
  if (power_of_two(function.buckets)) {
    return from_signed(function, hex_number(fmt::format("right({}, 16)", digest)));
  }
  return fmt::format("ballast.digest_mod({}, {})", digest, function.buckets);
}

std::string in_utc(KeyType type, const std::string& key) {
  return type == KeyType::timestamptz ? fmt::format("timezone('UTC', {})", key) : key;
}

std::string column_hash(KeyType type, const std::string& key) {
  const auto call = [](const char* name, const std::string& value) {
    return fmt::format("{}({}, {})", name, value, hashes::partition_seed);
  };
  switch (type) {
    case KeyType::integer:
      return call("hashint8extended", key);
    case KeyType::text:
      return call("hashtextextended", key + R"( COLLATE "C")");
    case KeyType::uuid:
      return call("uuid_hash_extended", key);
    case KeyType::date:
      return call("hashint8extended",
                  fmt::format("CASE {0} WHEN 'infinity' THEN {1} WHEN '-infinity' THEN {2}"
                              " ELSE {0} - date '2000-01-01' END",
                              key, INT32_MAX, INT32_MIN));
    default:
      return call("timestamp_hash_extended", in_utc(type, key));
  }
}

// The column's hash plus an offset, in unsigned arithmetic that wraps, which SQL lacks.
std::string partition_position(const KeyFunction& function, const std::string& key) {
  constexpr std::int64_t offset = hashes::partition_offset;
  const std::string hash = column_hash(function.type, key);
  const std::int64_t buckets = function.buckets;
  if (buckets == 0 || function.shift > 0) {
    return from_unsigned(
        function, fmt::format("(CASE WHEN {0} > {1} THEN {0} - {2} - {3} ELSE {0} + {4} END)", hash,
                              INT64_MAX - offset, INT64_MAX, INT64_MAX - offset + 2, offset));
  }
  if (power_of_two(buckets)) {
    return fmt::format("((({0} & {1}) + {2}) & {1})", hash, buckets - 1, offset % buckets);
  }
  return fmt::format("(({0} % {1} + CASE WHEN {0} < {2} THEN {3} ELSE {4} END) % {1})", hash,
                     buckets, -offset, (offset % buckets) + buckets + (UINT64_MAX % buckets) + 1,
                     (offset % buckets) + buckets);
}

std::string java_hash(KeyType type, const std::string& key, const std::string& bytes) {
  if (type == KeyType::text) return fmt::format("ballast.java_hash({})", bytes);
  std::string value = key;
  if (type == KeyType::uuid) {
    const std::string digits = fmt::format("encode(uuid_send({}), 'hex')", key);
    value = fmt::format("({} # {})", hex_number(digits),
                        hex_number(fmt::format("right({}, 16)", digits)));
  }
  return fmt::format("((({0} << 32) # {0}) >> 32)", value);
}

std::string seconds_since_1970(KeyType type, const std::string& key) {
  const Range calendar = domain({type});
  return fmt::format(
      "(CASE WHEN {0} < '0001-01-01' THEN {1} WHEN {0} >= '10000-01-01' THEN {2}"
      " ELSE floor(extract(epoch FROM {0}))::bigint END)",
      in_utc(type, key), calendar.first, calendar.last);
}

// The least key whose position is `position` or above.
std::string lowest_key_at(const KeyFunction& function, Position position) {
  const std::int64_t value = position << function.shift;
  if (!is_time(function.type)) return std::to_string(value);
  const KeyType type = function.type == KeyType::date ? KeyType::timestamp : function.type;
  return fmt::format("{} '{}'", sql_type(type), format_time(type, value * microseconds_per_second));
}

}  // namespace

std::string_view hash_functions_sql() {
  return
#include "embedded/hashes.sql.inc"
      ;
}

std::string position_sql(const KeyFunction& function, std::string_view key) {
  const std::string value = fmt::format("({})::{}", key, sql_type(function.type));
  if (!function.sql.empty()) {
    // A column's own collation must not make its rows differ from ballast.position_of().
    const char* const collation = function.type == KeyType::text ? R"( COLLATE "default")" : "";
    return from_signed(function, with_key(function.sql, "(" + value + collation + ")"));
  }
  const std::string text = value + R"(::text COLLATE "C")";
  // convert_to() is not immutable.
  const std::string bytes = function.type == KeyType::text
                                ? fmt::format(R"(replace({}, E'\\', E'\\\\')::bytea)", text)
                                : value + "::text::bytea";
  switch (function.hash) {
    case KeyHash::postgres:
      return partition_position(function, value);
    case KeyHash::hashtext:
      return from_signed(function, fmt::format("hashtext({})::bigint", text));
    case KeyHash::crc32:
      return from_signed(function, fmt::format("ballast.crc32({})", bytes));
    case KeyHash::murmur3:
      return from_signed(function, fmt::format("ballast.murmur3({})", bytes));
    case KeyHash::java:
      return from_signed(function, java_hash(function.type, value, bytes));
    case KeyHash::md5:
      return from_digest(function, fmt::format("md5({})", text));
    case KeyHash::sha1:
      return from_digest(function, fmt::format("ballast.sha1({})", bytes));
    default:
      return from_signed(function,
                         is_time(function.type) ? seconds_since_1970(function.type, value) : value);
  }
}

std::optional<std::string> key_range_sql(const KeyFunction& function, std::string_view key,
                                         Range range) {
  if (function.hash != KeyHash::none || function.buckets > 0 || !function.sql.empty()) {
    return std::nullopt;
  }
  const Range all = domain(function);
  if (range.first > all.last || range.last < all.first) return "false";
  std::vector<std::string> bounds;
  if (range.first > all.first) {
    bounds.push_back(fmt::format("{} >= {}", key, lowest_key_at(function, range.first)));
  }
  if (range.last < all.last) {
    bounds.push_back(fmt::format("{} < {}", key, lowest_key_at(function, range.last + 1)));
  }
  return bounds.empty() ? fmt::format("{} IS NOT NULL", key) : join(bounds, " AND ");
}

}  // namespace ballast
