#include "core/salt.h"

#include <fmt/core.h>

#include "core/key_function.h"

namespace ballast {

const char* const way_function_sql =
    "CREATE OR REPLACE FUNCTION ballast.way_of(ways integer, value text) RETURNS integer IMMUTABLE "
    "PARALLEL SAFE"
    R"( RETURN coalesce((hashtext(value COLLATE "C") & 2147483647) % ways, 0);)"
    "GRANT EXECUTE ON FUNCTION ballast.way_of TO PUBLIC;";

int way_of(int count, std::optional<std::string_view> value) {
  if (!value) return 0;
  const auto hash = static_cast<std::uint32_t>(
      position_of({KeyType::text, KeyHash::hashtext}, *value).value_or(0));
  return static_cast<int>(hash & 0x7FFFFFFFU) % count;
}

std::string way_sql(int count, std::string_view value) {
  return fmt::format("ballast.way_of({}, ({})::text)", count, value);
}

std::vector<std::string> to_fields(const std::optional<Ways>& ways) {
  if (!ways) return {};
  std::vector<std::string> fields{ways->key, ways->column, std::to_string(ways->count)};
  for (const int way : ways->chosen) fields.push_back(std::to_string(way));
  return fields;
}

std::optional<Ways> parse_ways(const std::vector<std::string>& fields) {
  if (fields.empty()) return std::nullopt;
  Ways ways{fields.at(0), fields.at(1), std::stoi(fields.at(2))};
  for (std::size_t index = 3; index < fields.size(); ++index)
    ways.chosen.insert(std::stoi(fields[index]));
  return ways;
}

}  // namespace ballast
