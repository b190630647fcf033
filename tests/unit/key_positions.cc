// Lets the integration tests hold C++ against SQL for thousands of keys. Reads a key function and
// keys as JSON, and prints the function's SQL and the keys' positions.

#include <iostream>
#include <nlohmann/json.hpp>

#include "core/schema_text.h"

int main() try {
  const auto question = nlohmann::json::parse(std::cin);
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
