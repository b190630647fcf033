#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "core/partitioning.h"
#include "pg/connection.h"
#include "shard/table.h"

// From what `repartition` was asked to the same partitions on every shard.
namespace ballast::control {

struct LayoutRequest {
  std::string by;
  std::int64_t partitions = 0;
  std::vector<std::string> values;  // Where ranges are cut, or what lists hold.

  // Equal for two commands that ask the same.
  [[nodiscard]] std::string text() const;
};

// One shard's copy of a table.
struct TableOnShard {
  std::string shard;
  pg::Connection* connection = nullptr;
  shard::Table table;
};

// Fails with `invalid` if the parts of the request do not go together.
void validate(const LayoutRequest& request);

// Whether the layout comes from a sample of the rows, so that asking again may give another.
[[nodiscard]] bool is_sampled(const LayoutRequest& request);

// The layout for these copies of one table. Fails with `invalid` or `refused`.
[[nodiscard]] Partitioning resolve_layout(pg::Connection& catalog, const Fleet& fleet,
                                          const LayoutRequest& request,
                                          const std::vector<TableOnShard>& copies);

}  // namespace ballast::control
