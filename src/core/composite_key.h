#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/key_function.h"

// A key of several columns is the text that PostgreSQL prints for their row, such as (eu,42).
namespace ballast {

using KeyValues = std::vector<std::optional<std::string>>;  // One for each column; none is NULL.

// The canonical key. Fails with `invalid` unless there is one value of each type.
[[nodiscard]] std::string composite_key(const std::vector<KeyType>& types, const KeyValues& values);

// Reads a key as PostgreSQL reads a row. Fails with `invalid`.
[[nodiscard]] KeyValues composite_values(std::string_view key);

// The key that one or more columns hold, as SQL, with `prefix` before each.
[[nodiscard]] std::string columns_key_sql(const std::vector<std::string>& columns,
                                          std::string_view prefix);

// For people: "id", or "(region, id)".
[[nodiscard]] std::string display_columns(const std::vector<std::string>& columns);

}  // namespace ballast
