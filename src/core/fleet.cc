#include "core/fleet.h"

#include <fmt/core.h>

#include "core/composite_key.h"
#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"

namespace ballast {

std::string TableName::sql() const { return sql::identifier(schema) + "." + sql::identifier(name); }

std::string TableName::display() const { return schema == "public" ? name : schema + "." + name; }

std::string ShardedTable::key_sql(std::string_view prefix) const {
  return position ? sql::literal(stand_in) : columns_key_sql(key_columns, prefix);
}

std::string ShardedTable::sole_column() const {
  return position || key_columns.size() != 1 ? "" : key_columns.front();
}

const Shard& Fleet::shard(std::string_view name) const {
  std::vector<std::string> names;
  for (const Shard& candidate : shards) {
    if (candidate.name == name) return candidate;
    names.push_back(candidate.name);
  }
  throw Error(ErrorKind::invalid, fmt::format("there is no shard \"{}\"", name),
              fmt::format("The fleet has {}.", join_some(names, 12)),
              R"(Name one of those, or add it with "ballast shard add NAME URL".)");
}

}  // namespace ballast
