#include "core/partitioning.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/key_value.h"
#include "core/sql_text.h"
#include "core/text.h"

namespace ballast {
namespace {

constexpr std::size_t longest_partition_name = 63;

std::string partition_name(std::string table, const std::string& suffix) {
  std::size_t size = std::min(table.size(), longest_partition_name - suffix.size());
  // Never inside a character of UTF-8.
  while (size > 0 && (static_cast<unsigned char>(table[size]) & 0xC0U) == 0x80U) --size;
  table.resize(size);
  return table + suffix;
}

void require_count(std::int64_t partitions) {
  if (partitions >= 1 && partitions <= most_partitions) return;
  throw Error(ErrorKind::invalid, fmt::format("cannot make {} partitions", partitions), "",
              fmt::format("Ask for 1 to {}.", most_partitions));
}

Partitioning numbered(const std::string& table, const char* method, const std::string& column,
                      std::vector<std::string> bounds, bool with_default) {
  require_count(std::ssize(bounds));
  Partitioning layout{fmt::format("{} ({})", method, sql::identifier(column))};
  for (std::size_t index = 0; index < bounds.size(); ++index)
    layout.names.push_back(partition_name(table, fmt::format("_p{}", index)));
  layout.bounds = std::move(bounds);
  if (with_default) {
    layout.names.push_back(partition_name(table, "_default"));
    layout.bounds.emplace_back("DEFAULT");
  }
  return layout;
}

std::vector<std::string> bounds_below(const std::vector<std::string>& cuts, bool and_above) {
  std::vector<std::string> edges{"MINVALUE"};
  for (const std::string& cut : cuts) edges.push_back(sql::literal(cut));
  if (and_above) edges.emplace_back("MAXVALUE");
  std::vector<std::string> bounds;
  for (std::size_t index = 1; index < edges.size(); ++index)
    bounds.push_back(fmt::format("FOR VALUES FROM ({}) TO ({})", edges[index - 1], edges[index]));
  return bounds;
}

std::string first_key_from(const KeyFunction& function, Position position) {
  const std::int64_t value = position << function.shift;
  if (!is_time(function.type)) return std::to_string(value);
  if (function.type != KeyType::date)
    return format_time(function.type, value * microseconds_per_second);
  // The first midnight at or after the position.
  constexpr std::int64_t last_second_of_day = (24 * 3600) - 1;
  const std::string time =
      format_time(KeyType::timestamp, (value + last_second_of_day) * microseconds_per_second);
  return time.substr(0, time.find(' '));
}

bool each_remainder_has_one_owner(const Map& map, std::int64_t modulus) {
  std::vector<const std::string*> owners(modulus);
  for (const Span& span : map.spans) {
    const Position last = std::min(span.range.last, span.range.first + modulus - 1);
    for (Position position = span.range.first; position <= last; ++position) {
      const std::string*& owner = owners[position % modulus];
      if (owner != nullptr && *owner != span.shard) return false;
      owner = &span.shard;
    }
  }
  return true;
}

std::int64_t modulus_for(const KeyFunction& function, const Map& map, std::int64_t wanted) {
  std::vector<std::string> possible;
  for (std::int64_t modulus = 2; modulus <= most_partitions; ++modulus) {
    if (function.buckets % modulus != 0 || !each_remainder_has_one_owner(map, modulus)) continue;
    if (wanted == 0 || wanted == modulus) return modulus;
    possible.push_back(std::to_string(modulus));
  }
  throw Error(ErrorKind::refused,
              wanted == 0 ? "no number of hash partitions follows the map"
                          : fmt::format("{} hash partitions do not follow the map", wanted),
              "Their number must divide the buckets, and each must lie on one shard.",
              possible.empty() ? R"-(Use --by "hash(COLUMN)" instead.)-"
                               : fmt::format("Give --partitions {}.", join(possible, " or ")));
}

}  // namespace

PartitionRule parse_partition_rule(std::string_view text) {
  using Method = PartitionRule::Method;
  static const std::map<std::string, Method> methods{
      {"hash", Method::hash}, {"range", Method::range}, {"list", Method::list}};
  const std::string_view rule = trim(text);
  if (to_lower(rule) == "map") return {Method::map, ""};
  const std::size_t open = rule.find('(');
  if (open != std::string_view::npos && rule.ends_with(')')) {
    const auto method = methods.find(to_lower(trim(rule.substr(0, open))));
    const std::string_view column = trim(rule.substr(open + 1, rule.size() - open - 2));
    if (method != methods.end() && !column.empty()) return {method->second, std::string(column)};
  }
  throw Error(ErrorKind::invalid, fmt::format("invalid --by \"{}\"", text), "",
              R"-(Write "hash(COLUMN)", "range(COLUMN)", "list(COLUMN)" or "map".)-");
}

Partitioning by_hash(const std::string& table, const std::string& column, std::int64_t partitions) {
  require_count(partitions);
  std::vector<std::string> bounds;
  bounds.reserve(partitions);
  for (std::int64_t remainder = 0; remainder < partitions; ++remainder) {
    bounds.push_back(
        fmt::format("FOR VALUES WITH (modulus {}, remainder {})", partitions, remainder));
  }
  return numbered(table, "HASH", column, std::move(bounds), false);
}

Partitioning by_range(const std::string& table, const std::string& column,
                      const std::vector<std::string>& cuts) {
  return numbered(table, "RANGE", column, bounds_below(cuts, false), true);
}

Partitioning by_list(const std::string& table, const std::string& column,
                     const std::vector<std::string>& values) {
  std::vector<std::string> bounds;
  bounds.reserve(values.size());
  for (const std::string& value : values)
    bounds.push_back(fmt::format("FOR VALUES IN ({})", sql::literal(value)));
  return numbered(table, "LIST", column, std::move(bounds), true);
}

Partitioning by_map(const std::string& table, const std::string& column, bool nullable,
                    const KeyFunction& function, const Map& map, std::int64_t partitions) {
  if (hashes_like_partitions(function))
    return by_hash(table, column, modulus_for(function, map, partitions));
  if (!key_range_sql(function, "key", Range{})) {
    throw Error(ErrorKind::refused, "partitions cannot follow this fleet's key function",
                R"(PostgreSQL can follow hash "none" without buckets, and "postgres" with them.)",
                R"-(Use --by "hash(COLUMN)" or "range(COLUMN)" instead.)-");
  }
  if (partitions != 0) {
    throw Error(ErrorKind::invalid, "--partitions does not go with this map", "",
                R"(There is one partition for each range. "ballast split" makes more ranges.)");
  }
  std::vector<std::string> cuts;
  for (std::size_t index = 1; index < map.spans.size(); ++index)
    cuts.push_back(first_key_from(function, map.spans[index].range.first));
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
  return numbered(table, "RANGE", column, bounds_below(cuts, true), nullable);
}

bool hashes_like_partitions(const KeyFunction& function) {
  return function.hash == KeyHash::postgres && function.buckets > 0 && function.shift == 0 &&
         function.sql.empty() && function.parts.empty();
}

bool holds_remainder(const RangeSet& positions, std::int64_t modulus, std::int64_t remainder) {
  return std::ranges::any_of(positions.ranges(), [&](Range range) {
    return (remainder - (range.first % modulus) + modulus) % modulus <= range.last - range.first;
  });
}

}  // namespace ballast
