#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/key_function.h"

// What the catalog's schema and a shard's schema have in common.
namespace ballast {

// Statements that create the schema `ballast` and ballast.position_of(key) if need be, followed by
// `statements` with the key's type in place of {{key}}.
[[nodiscard]] std::string schema_for(const KeyFunction& function, std::string_view statements);

// Fails with `refused` if `what` was written by a later release.
void require_known_format(std::string_view what, std::int64_t found, int known);

}  // namespace ballast
