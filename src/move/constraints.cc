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

ConstraintProbes::ConstraintProbes(Job& job) : probes_(job.tables().size()) {
  const auto describe = [&job](Side side) {
    return job.control(side).query(
        constraints_sql, {names_array(job.tables(side)), key_columns_array(job.tables(side))});
  };
  const pg::Result on_target = describe(Side::target);
  if (on_target.empty()) return;
  // In a rekey, rows of one new key come from several sources.
  const bool one_source = job.move().kind != catalog::Kind::rekey;
  std::set<std::vector<std::string>> implied;
  for (const pg::Row row : describe(Side::source)) {
    if (row.boolean(3) && one_source) implied.insert({row.text(0), row.text(2), row.text(4)});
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
