// Lets the integration tests hold C++ against SQL for thousands of keys. Reads a key function and
// keys as JSON, and prints the function's SQL and the keys' positions. Or reads the `parts` of a
// composite key and `rows` of values, and prints their keys.

#include <iostream>
#include <nlohmann/json.hpp>

#include "core/composite_key.h"
#include "core/schema_text.h"

namespace {

nlohmann::json composite_keys(const nlohmann::json& question) {
  std::vector<ballast::KeyType> types;
  for (const std::string name : question.at("parts")) {
    types.push_back(ballast::key_type_of(name).value_or(ballast::KeyType::text));
  }
  auto keys = nlohmann::json::array();
  for (const auto& row : question.at("rows")) {
    ballast::KeyValues values;
    for (const auto& value : row) {
      values.push_back(value.is_null() ? std::nullopt : std::optional(value.get<std::string>()));
    }
    keys.push_back(composite_key(types, values));
  }
  return keys;
}

}  // namespace

int main() try {
  const auto question = nlohmann::json::parse(std::cin);
  if (question.contains("parts")) {
    std::cout << composite_keys(question);
    return 0;
  }
  const ballast::KeyFunction function{
      ballast::key_type_of(question.value("type", "")).value_or(ballast::KeyType::integer),
      ballast::parse_key_hash(question.value("hash", "")), question.value("buckets", 0),
      question.value("shift", 0)};
  auto positions = nlohmann::json::array();
  for (const std::string key : question.at("keys")) {
    const auto position = position_of(function, key);
    const bool sound = position && domain(function).contains(*position) &&
                       canonical_key(function.type, key) == key;
    positions.push_back(sound ? nlohmann::json(*position) : "outside the domain, or not canonical");
  }
  std::cout << nlohmann::json{{"schema", schema_for(function, "")}, {"positions", positions}};
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
