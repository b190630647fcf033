#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/key_function.h"
#include "core/settings.h"

namespace ballast {

struct TableName {
  std::string schema;
  std::string name;

  [[nodiscard]] std::string sql() const;      // Quoted and qualified.
  [[nodiscard]] std::string display() const;  // Bare, and without "public.".
  auto operator<=>(const TableName&) const = default;
};

struct ShardedTable {
  TableName name;
  // One, or those of a composite key in its order. A whole table may have none.
  std::vector<std::string> key_columns;

  // Set for a whole table: all its rows belong to this bucket, whatever their columns hold. It
  // exists on the bucket's owner, and need not exist elsewhere.
  std::optional<Position> position;
  std::string stand_in;  // A key of that bucket, by which all the table's rows are fenced.
  std::string pattern;   // What the config called it, such as "users_{bucket}".

  // The key that decides who owns a row, as SQL, with `prefix` (such as "t.") before each column.
  [[nodiscard]] std::string key_sql(std::string_view prefix = "") const;
  // The column that alone decides it. Empty for a composite key and for a whole table.
  [[nodiscard]] std::string sole_column() const;
  bool operator==(const ShardedTable&) const = default;
};

struct Shard {
  std::string name;
  std::string url;  // May hold a password: show it only through pg::redact().
  double weight = 1;
  std::int64_t capacity_bytes = 0;  // 0: not declared.
  int standbys = 0;                 // How many must be streaming for moves to go on.
  bool cordoned = false;            // Takes no new data.
  bool draining = false;            // Plans move everything off it.
};

// All that the catalog knows of a fleet, apart from maps, stats and moves.
struct Fleet {
  std::string id;  // Eight hex digits, part of every name that ballast gives an object.
  KeyFunction key;
  std::vector<Shard> shards;  // In the order in which they joined.
  std::vector<ShardedTable> tables;
  std::vector<TableName> reference;  // Every shard holds these whole.
  std::vector<TableName> ignored;
  Settings settings;

  // Fails with `invalid`, listing the shards there are.
  [[nodiscard]] const Shard& shard(std::string_view name) const;
};

}  // namespace ballast
