#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pg/connection.h"
#include "shard/table.h"

// What a few pages of a table tell before it is rebuilt.
namespace ballast::shard {

// About what the table would take, with its indexes, without its dead rows and free space.
[[nodiscard]] std::int64_t live_bytes(pg::Connection& connection, const Table& table);

// The share of `pages` that a sample reads, in percent.
[[nodiscard]] double sample_percent(std::int64_t pages);

// The column's values in that share of the table's pages, or in a random part of them, without
// NULLs.
[[nodiscard]] std::vector<std::string> sample_values(pg::Connection& connection, const Table& table,
                                                     const std::string& column, double percent);

// The rising values that cut a sample into at most that many equal parts.
[[nodiscard]] std::vector<std::string> quantiles(pg::Connection& connection, const Table& table,
                                                 const std::string& column,
                                                 const std::vector<std::string>& sample,
                                                 std::int64_t parts);

// At most `count` of a sample's commonest values, in the column's order.
[[nodiscard]] std::vector<std::string> commonest(pg::Connection& connection, const Table& table,
                                                 const std::string& column,
                                                 const std::vector<std::string>& sample,
                                                 std::int64_t count);

}  // namespace ballast::shard
