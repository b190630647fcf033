#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/key_function.h"
#include "core/map.h"

// How `repartition` lays a table out. No layout rejects a row that the plain table would take.
namespace ballast {

// A swap locks every partition and its indexes in one transaction.
inline constexpr std::int64_t most_partitions = 1024;

// What --by says.
struct PartitionRule {
  enum class Method : std::uint8_t { hash, range, list, map };

  Method method = Method::hash;
  std::string column;  // As it was typed. Empty for `map`.
};

// Reads "hash(COLUMN)", "range(COLUMN)", "list(COLUMN)" or "map". Fails with `invalid`.
[[nodiscard]] PartitionRule parse_partition_rule(std::string_view text);

struct Partitioning {
  std::string key;                  // What follows PARTITION BY.
  std::vector<std::string> names;   // Of the partitions.
  std::vector<std::string> bounds;  // For each, FOR VALUES ... or DEFAULT.

  bool operator==(const Partitioning&) const = default;
};

// Each of these fails with `invalid` for too few or too many partitions.
[[nodiscard]] Partitioning by_hash(const std::string& table, const std::string& column,
                                   std::int64_t partitions);
// One partition below each of the rising `cuts`, and a default one for the rest.
[[nodiscard]] Partitioning by_range(const std::string& table, const std::string& column,
                                    const std::vector<std::string>& cuts);
// One partition for each value, and a default one for the rest.
[[nodiscard]] Partitioning by_list(const std::string& table, const std::string& column,
                                   const std::vector<std::string>& values);

// Partitions of the shard column that each lie within one range of the map, or where keys are
// hashed, on one shard: `partitions` of them, or with 0 as few as that takes. Fails with `refused`
// if PostgreSQL cannot partition a column as the key function does.
[[nodiscard]] Partitioning by_map(const std::string& table, const std::string& column,
                                  bool nullable, const KeyFunction& function, const Map& map,
                                  std::int64_t partitions);

// Whether a position is the hash of PARTITION BY HASH, modulo the buckets.
[[nodiscard]] bool hashes_like_partitions(const KeyFunction& function);

// Whether any of the positions, which are not negative, leaves that remainder.
[[nodiscard]] bool holds_remainder(const RangeSet& positions, std::int64_t modulus,
                                   std::int64_t remainder);

}  // namespace ballast
