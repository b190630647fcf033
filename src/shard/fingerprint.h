#pragma once

#include <cstdint>
#include <string>

#include "core/fleet.h"
#include "pg/connection.h"

namespace ballast::shard {

// Equal for two copies of a table that hold the same rows, in whatever order of rows and columns.
struct Fingerprint {
  std::string columns;  // Empty if there is no such table.
  std::int64_t rows = 0;
  std::string digest;

  bool operator==(const Fingerprint&) const = default;
};

// Reads the whole table.
[[nodiscard]] Fingerprint fingerprint(pg::Connection& connection, const TableName& table);

}  // namespace ballast::shard
