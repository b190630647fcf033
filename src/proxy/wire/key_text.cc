#include "proxy/wire/key_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/key_value.h"
#include "core/text.h"
#include "proxy/wire/message.h"

namespace ballast::proxy {
namespace {

// As in pg_type.
enum Oid : std::uint32_t {  // NOLINT(performance-enum-size)
  undeclared = 0,
  int8 = 20,
  int2 = 21,
  int4 = 23,
  text = 25,
  unknown = 705,
  varchar = 1043,
  date = 1082,
  timestamp = 1114,
  timestamptz = 1184,
  numeric = 1700,
  uuid = 2950,
};

std::int64_t signed_number(std::string_view bytes) {
  const std::size_t unused_bits = 64 - 8 * bytes.size();
  return static_cast<std::int64_t>(Fields(bytes).number(bytes.size()) << unused_bits) >>
         unused_bits;
}

// Digits in base 10,000, after their count, the first one's weight, the sign and the scale.
std::optional<std::string> whole_numeric(std::string_view bytes) {
  if (bytes.size() < 8) return std::nullopt;
  Fields fields(bytes);
  const std::size_t digits = fields.int16();
  const std::size_t weight = fields.int16();
  const std::uint16_t sign = fields.int16();
  fields.int16();
  if (fields.rest().size() != 2 * digits || weight > 4 || digits > weight + 1 ||
      (sign != 0 && sign != 0x4000)) {
    return std::nullopt;
  }
  std::string number = sign == 0 ? "" : "-";
  for (std::size_t place = 0; place <= weight; ++place) {
    number += fmt::format("{:04}", place < digits ? fields.int16() : 0);
  }
  return number;
}

// On the wire, time counts from 2000, in days for a date and otherwise in microseconds.
std::optional<std::string> time_text(KeyType key, std::string_view bytes) {
  constexpr std::int64_t days_before_2000 = 10'957;
  constexpr std::int64_t year_1 = -730'119;
  constexpr std::int64_t year_10000 = 2'921'940;
  const std::int64_t per_day = key == KeyType::date ? 1 : microseconds_per_day;
  const std::int64_t count = signed_number(bytes);
  if (count < year_1 * per_day || count >= year_10000 * per_day) return std::nullopt;
  return format_time(key, (count + days_before_2000 * per_day) * (microseconds_per_day / per_day));
}

std::string uuid_text(std::string_view bytes) {
  Uuid value{};
  std::ranges::copy(bytes, value.begin());
  const auto text = format_uuid(value);
  return {text.begin(), text.end()};
}

// Takes one element and the comma after it from the front of `rest`.
bool take_element(std::string_view& rest, std::vector<std::string>& keys) {
  if (rest.starts_with('"')) {
    std::string& key = keys.emplace_back();
    std::size_t at = 1;
    for (; at < rest.size() && rest[at] != '"'; ++at) {
      if (rest[at] == '\\') ++at;
      if (at == rest.size()) return false;
      key += rest[at];
    }
    if (at == rest.size()) return false;
    rest = trim(rest.substr(at + 1));
  } else {
    const std::size_t end = std::min(rest.find(','), rest.size());
    const std::string_view key = trim(rest.substr(0, end));
    if (key.empty() || key.find_first_of("\\\"{}\v\f") != std::string_view::npos) return false;
    if (to_lower(key) != "null") keys.emplace_back(key);
    rest.remove_prefix(end);
  }
  if (rest.empty()) return true;
  if (rest[0] != ',') return false;
  rest = trim(rest.substr(1));
  return !rest.empty();
}

}  // namespace

bool fits_key(KeyType key, std::uint32_t oid) {
  if (oid == undeclared || oid == unknown) return true;
  switch (key) {
    case KeyType::integer:
      return oid == int2 || oid == int4 || oid == int8 || oid == numeric;
    case KeyType::text:
      return oid == text || oid == varchar;
    case KeyType::uuid:
      return oid == uuid;
    case KeyType::timestamp:
      return oid == timestamp;
    case KeyType::timestamptz:
      return oid == timestamptz;
    case KeyType::date:
      return oid == date;
  }
  return false;
}

std::uint32_t element_oid(std::uint32_t oid) {
  static constexpr std::pair<std::uint32_t, Oid> arrays[] = {
      // NOLINT(modernize-avoid-c-arrays)
      {1005, int2}, {1007, int4},      {1016, int8},        {1009, text},    {1015, varchar},
      {1182, date}, {1115, timestamp}, {1185, timestamptz}, {1231, numeric}, {2951, uuid}};
  for (const auto& [array, element] : arrays) {
    if (oid == array) return element;
  }
  return oid;
}

std::optional<std::string> binary_key(KeyType key, std::uint32_t oid, std::string_view bytes) {
  if (!fits_key(key, oid) || (oid == unknown && key != KeyType::text)) return std::nullopt;
  const std::size_t size = bytes.size();
  switch (key) {
    case KeyType::integer:
      if (oid == numeric) return whole_numeric(bytes);
      if (size == 2 || size == 4 || size == 8) return std::to_string(signed_number(bytes));
      break;
    case KeyType::text:
      return std::string(bytes);
    case KeyType::uuid:
      if (size == 16) return uuid_text(bytes);
      break;
    case KeyType::timestamp:
    case KeyType::timestamptz:
      if (size == 8) return time_text(key, bytes);
      break;
    case KeyType::date:
      if (size == 4) return time_text(key, bytes);
      break;
  }
  return std::nullopt;
}

KeyList binary_keys(KeyType key, std::string_view bytes) try {
  Fields fields(bytes);
  const std::uint32_t dimensions = fields.int32();
  fields.int32();
  const std::uint32_t oid = fields.int32();
  if (dimensions > 1) return std::nullopt;
  fields.bytes(std::size_t{8} * dimensions);
  std::vector<std::string> keys;
  while (!fields.rest().empty()) {
    const auto element = fields.value();
    if (!element) continue;
    auto decoded = binary_key(key, oid, *element);
    if (!decoded) return std::nullopt;
    keys.push_back(std::move(*decoded));
  }
  return keys;
} catch (const Fatal&) {
  return std::nullopt;
}

KeyList text_keys(std::string_view array) {
  array = trim(array);
  if (array.size() < 2 || array.front() != '{' || array.back() != '}') return std::nullopt;
  std::vector<std::string> keys;
  for (std::string_view rest = trim(array.substr(1, array.size() - 2)); !rest.empty();) {
    if (!take_element(rest, keys)) return std::nullopt;
  }
  return keys;
}

}  // namespace ballast::proxy
