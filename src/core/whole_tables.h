#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fleet.h"
#include "core/slice.h"

// Fleets that keep a schema or a table for each bucket.
namespace ballast {

[[nodiscard]] bool has_whole_tables(const Fleet& fleet);

// The fleet's tables that can hold rows of the slice, in the fleet's order.
[[nodiscard]] std::vector<ShardedTable> tables_in(const Fleet& fleet, const Slice& slice);

// Whether a table's name has a place for the bucket: {bucket}, {bucket:04} or {bucket+1:03}.
[[nodiscard]] bool is_pattern(std::string_view text);

// The table that a pattern names for each bucket. Fails with `invalid`.
[[nodiscard]] std::vector<TableName> expand_pattern(const std::string& pattern,
                                                    const KeyFunction& function);

// Whether the table's schema is its bucket's own, with all that is in it.
[[nodiscard]] bool has_own_schema(const ShardedTable& table);

// A key of each bucket, always the same one. `positions_of` gives each key's position, if it has
// one. Fails with `invalid` if it finds none for some bucket.
using PositionsOf =
    std::function<std::vector<std::optional<Position>>(const std::vector<std::string>& keys)>;
[[nodiscard]] std::vector<std::string> find_stand_ins(const KeyFunction& function,
                                                      const PositionsOf& positions_of);

}  // namespace ballast
