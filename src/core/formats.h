#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The versions of the two SQL schemas, and the way from each to the next.
namespace ballast {

enum class Schema : std::uint8_t { catalog, shard };

// The SQL that takes format 1 to 2, then 2 to 3, and so on. {{key}} stands for the key's type.
[[nodiscard]] std::vector<std::string> migration_steps(Schema schema);

// The format that this release writes, and the only one that it works with.
[[nodiscard]] int current_format(Schema schema);

// Fails with `refused` if `what` is older or newer than that.
void require_current_format(Schema schema, std::string_view what, std::int64_t found);

// The steps that `what` lacks as one text, which is empty if it is current. Fails with `refused`
// if no steps lead from `found`.
[[nodiscard]] std::string migration_sql(Schema schema, std::string_view what, std::int64_t found);

}  // namespace ballast
