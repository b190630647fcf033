#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// Salting spreads one key over several shards. A second column sorts its rows into numbered ways,
// and each way has an owner. Way 0 never leaves the shard that the key is pinned to, and also holds
// the rows where that column is NULL and those of tables without it.
namespace ballast {

inline constexpr int most_ways = 256;

struct Salt {
  std::string column;
  std::vector<std::string> owners;  // By way.

  bool operator==(const Salt&) const = default;
};

// Some ways of one salted key.
struct Ways {
  std::string key;
  std::string column;
  int count = 0;
  std::set<int> chosen;

  bool operator==(const Ways&) const = default;
};

// The way of a row, from its value as `value::text` prints it. The column is an integer, text or
// uuid one, so that text is the same in every session.
[[nodiscard]] int way_of(int count, std::optional<std::string_view> value);
// The same in SQL, for an expression.
[[nodiscard]] std::string way_sql(int count, std::string_view value);

// Creates ballast.way_of(), which that calls.
extern const char* const way_function_sql;

// As stored in a text array: key, column, count and then the chosen ways; or nothing at all.
[[nodiscard]] std::vector<std::string> to_fields(const std::optional<Ways>& ways);
[[nodiscard]] std::optional<Ways> parse_ways(const std::vector<std::string>& fields);

}  // namespace ballast
