#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/key_function.h"

// Keys as clients send them, turned into text. Each function gives nothing unless it is sure.
namespace ballast::proxy {

// Whether a value of the built-in type with this OID, or of an undeclared type (0), compares with
// a key as its text would.
[[nodiscard]] bool fits_key(KeyType key, std::uint32_t oid);
// The OID of a built-in array type's elements. Any other OID maps to itself.
[[nodiscard]] std::uint32_t element_oid(std::uint32_t oid);

[[nodiscard]] std::optional<std::string> binary_key(KeyType key, std::uint32_t oid,
                                                    std::string_view bytes);

// The elements of an array of one dimension, without its NULLs.
using KeyList = std::optional<std::vector<std::string>>;
[[nodiscard]] KeyList binary_keys(KeyType key, std::string_view bytes);
[[nodiscard]] KeyList text_keys(std::string_view array);

}  // namespace ballast::proxy
