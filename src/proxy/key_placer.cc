#include "proxy/key_placer.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/key_value.h"
#include "core/sql_text.h"
#include "proxy/wire/key_text.h"

namespace ballast::proxy {
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

}  // namespace

std::optional<Key> KeyPlacer::place(std::string_view text) {
  const KeyFunction& function = view.fleet.key;
  if (function.type == KeyType::text) {
    if ((schema.padded_keys && text.ends_with(' ')) || (!dialect.utf8 && !is_ascii(text))) {
      return std::nullopt;
    }
  } else if (is_time(function.type) && !dialect.utc &&
             parse_time(function.type, text).value_or(Time()).needs_zone) {
    return std::nullopt;
  }
  Key key;
  try {
    key.text = canonical_key(function, text);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (function.sql.empty()) {
    const auto position = position_of(function, key.text);
    if (!position) return std::nullopt;
    key.position = *position;
  } else if (const auto known = asked.find(key.text); known != asked.end()) {
    key.position = known->second;
  } else {
    to_ask.push_back(key.text);
    return key;
  }
  key.route = view.routes.find(key.text, key.position);
  if (const auto salted = view.map.salts.find(key.text); salted != view.map.salts.end())
    key.salt = &salted->second;
  return key;
}

std::optional<int> KeyPlacer::way_for(const Key& key, KeyType type, std::string_view value) const {
  if (!dialect.utf8 && !is_ascii(value)) return std::nullopt;
  try {
    return way_of(static_cast<int>(key.salt->owners.size()), canonical_key(type, value));
  } catch (const Error&) {
    return std::nullopt;
  }
}

Key KeyPlacer::with_way(Key key, int way) const {
  key.way = way;
  key.route.shard = view.id_of(key.salt->owners[way]);
  return key;
}

std::string Key::guard_arguments() const {
  if (salt == nullptr) return sql::literal(text);
  return fmt::format("{}, {}, {}, {}", sql::literal(text), sql::literal(salt->column),
                     salt->owners.size(), way);
}

Error KeyPlacer::unreadable(std::string_view text) const {
  return sql_error(
      "22P02", fmt::format("cannot place key \"{:.100}\"", text),
      fmt::format("The fleet's key has type {}.", sql_type(view.fleet.key.type)),
      "Write it as PostgreSQL prints it, in UTF-8, and a time in ISO form with its zone.");
}

}  // namespace ballast::proxy
