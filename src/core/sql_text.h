#pragma once

#include <string>
#include <string_view>
#include <vector>

// The only ways in which a user's text enters SQL, other than as a bound parameter.
namespace ballast::sql {

[[nodiscard]] std::string identifier(std::string_view name);
// Reads the same whatever standard_conforming_strings says.
[[nodiscard]] std::string literal(std::string_view text);

// Adds one element to the text form of an array, which the caller opens and closes with braces.
void append_array_element(std::string& array, std::string_view element);

// The text form of an array, {"a","b"}: bind it, or pass it through literal().
template <typename Strings = std::vector<std::string>>
[[nodiscard]] std::string array(const Strings& elements) {
  std::string text = "{";
  for (const auto& element : elements) append_array_element(text, element);
  return text + "}";
}

// Reads a one-dimensional array without NULLs, as PostgreSQL prints it.
[[nodiscard]] std::vector<std::string> parse_array(std::string_view text);

}  // namespace ballast::sql
