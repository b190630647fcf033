#pragma once

#include <cstdint>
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
  std::string key_column;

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
