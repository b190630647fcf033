#include "core/composite_key.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"

namespace ballast {
namespace {

constexpr const char* how_to_write =
    R"(Write one value for each column, as in (eu,42) or ("new york",42).)";

void append_value(std::string& key, std::string_view value) {
  const bool quoted = value.empty() || value.find_first_of("\"\\(), \t\n\v\f\r") != value.npos;
  if (quoted) key += '"';
  for (const char letter : value) {
    if (letter == '"' || letter == '\\') key += letter;
    key += letter;
  }
  if (quoted) key += '"';
}

}  // namespace

std::string composite_key(const std::vector<KeyType>& types, const KeyValues& values) {
  if (values.size() != types.size()) {
    throw Error(ErrorKind::invalid,
                fmt::format("the fleet's key has {} columns, not {}", types.size(), values.size()),
                "", how_to_write);
  }
  std::string key = "(";
  for (std::size_t part = 0; part < types.size(); ++part) {
    if (part > 0) key += ',';
    if (const auto& value = values[part]) append_value(key, canonical_key(types[part], *value));
  }
  return key + ")";
}

KeyValues composite_values(std::string_view key) {
  const std::string_view row = trim(key);
  KeyValues values(1);
  bool quoted = false;
  for (std::size_t at = 1; row.starts_with('(') && at < row.size(); ++at) {
    if (!quoted && row[at] == ')') {
      if (at + 1 < row.size()) break;
      return values;
    }
    if (!quoted && row[at] == ',') {
      values.emplace_back();
      continue;
    }
    std::optional<std::string>& value = values.back();
    if (!value) value.emplace();
    if (row[at] == '\\' || (quoted && row.substr(at, 2) == "\"\"")) {
      *value += row.substr(++at, 1);
    } else if (row[at] == '"') {
      quoted = !quoted;
    } else {
      *value += row[at];
    }
  }
  throw Error(ErrorKind::invalid, fmt::format("invalid key \"{}\"", key),
              "The fleet's key has several columns.", how_to_write);
}

std::string columns_key_sql(const std::vector<std::string>& columns, std::string_view prefix) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const std::string& name : columns)
    names.push_back(std::string(prefix) + sql::identifier(name));
  return names.size() == 1 ? names.front()
                           : fmt::format("(ROW({})::pg_catalog.text)", join(names, ", "));
}

std::string display_columns(const std::vector<std::string>& columns) {
  return columns.size() > 1 ? "(" + join(columns, ", ") + ")" : join(columns, "");
}

}  // namespace ballast
