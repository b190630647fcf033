#include "move/constraints.h"

#include <fmt/core.h>

#include <set>

#include "core/table_arrays.h"

namespace ballast::move {
namespace {

const char* const constraints_sql =
#include "embedded/constraints.sql.inc"
    ;

}  // namespace

ConstraintProbes::ConstraintProbes(pg::Connection& source, pg::Connection& target,
                                   const std::vector<ShardedTable>& tables)
    : probes_(tables.size()) {
  const std::vector<pg::Parameter> listed{names_array(tables), key_columns_array(tables)};
  const pg::Result on_target = target.query(constraints_sql, listed);
  if (on_target.empty()) return;
  std::set<std::vector<std::string>> implied;
  for (const pg::Row row : source.query(constraints_sql, listed)) {
    if (row.boolean(3)) implied.insert({row.text(0), row.text(2), row.text(4)});
  }
  for (const pg::Row row : on_target) {
    if (implied.contains({row.text(0), row.text(2), row.text(4)})) continue;
    probes_.at(row.integer(0)).push_back({row.text(1), row.text(2), row.text(4)});
  }
}

std::optional<std::string> ConstraintProbes::violation(pg::Connection& target, std::size_t index,
                                                       const MovingTable& table,
                                                       const std::string& from_where) const {
  for (const Probe& probe : probes_.at(index)) {
    const pg::Result row =
        target.execute(fmt::format("SELECT left({}::text, 200) {} AND {} LIMIT 1",
                                   table.row_value(), from_where, probe.violated));
    if (row.empty()) continue;
    return fmt::format(R"(a row of table "{}" violates constraint "{}", {}, on {}: ({}) = {})",
                       table.name(), probe.name, probe.definition, target.label(),
                       column_list(table.source().columns, ""), row[0].view(0));
  }
  return std::nullopt;
}

}  // namespace ballast::move
