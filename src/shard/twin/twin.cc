#include "shard/twin/twin.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"

namespace ballast::shard {
namespace {

const char* const parts_sql =
#include "embedded/twin_parts.sql.inc"
    ;
const char* const structure_sql =
#include "embedded/twin_structure.sql.inc"
    ;
const char* const swap_sql =
#include "embedded/twin_swap.sql.inc"
    ;
const char* const obstacles_sql =
#include "embedded/twin_obstacles.sql.inc"
    ;
const char* const locks_sql =
#include "embedded/twin_locks.sql.inc"
    ;

pg::Result ask(pg::Connection& connection, const Twin& twin, const char* question) {
  const Partitioning layout = twin.layout.value_or(Partitioning{});
  return connection.query(std::string(parts_sql) + question,
                          {twin.table.sql(), twin.schema, layout.key, sql::array(layout.names),
                           sql::array(layout.bounds), sql::array(twin.identity)});
}

std::vector<Step> read_steps(const pg::Result& result) {
  static const std::map<std::string_view, Step::Kind> kinds{{"table", Step::Kind::table},
                                                            {"lookup", Step::Kind::lookup},
                                                            {"index", Step::Kind::index},
                                                            {"swap", Step::Kind::swap},
                                                            {"rest", Step::Kind::rest}};
  std::vector<Step> steps;
  for (const pg::Row row : result)
    steps.push_back({kinds.at(row.view(0)), row.text(1), {row.text(2), row.text(3)}, row.text(4)});
  return steps;
}

Finding finding(const pg::Connection& connection, const Twin& twin, const std::string& problem,
                const std::string& remedy) {
  return {true,
          fmt::format("table \"{}\" on {}: {}", twin.table.display(), connection.label(), problem),
          remedy};
}

// Gives the server's objection, if it has one.
std::optional<Finding> try_step(pg::Connection& connection, const Twin& twin, const Step& step) {
  try {
    connection.execute("SAVEPOINT step;" + step.statement + "; RELEASE step");
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::database) throw;
    connection.execute("ROLLBACK TO step");
    const std::string reason = replace_all(error.what(), connection.label() + ": ", "");
    return finding(connection, twin, fmt::format("cannot create {}: {}", step.object, reason),
                   fmt::format("{}{}Change that, or choose another layout.", error.detail(),
                               error.detail().empty() ? "" : " "));
  }
}

}  // namespace

std::string twin_schema(std::int64_t move) { return fmt::format("ballast_twin_{}", move); }

std::vector<Step> structure_steps(pg::Connection& connection, const Twin& twin) {
  return read_steps(ask(connection, twin, structure_sql));
}

std::vector<Step> swap_steps(pg::Connection& connection, const Twin& twin) {
  return read_steps(ask(connection, twin, swap_sql));
}

std::vector<Finding> swap_obstacles(pg::Connection& connection, const Twin& twin) {
  std::vector<Finding> findings;
  for (const pg::Row row : ask(connection, twin, obstacles_sql))
    findings.push_back(finding(connection, twin, row.text(0), row.text(1)));
  return findings;
}

std::string statements_of(const std::vector<Step>& steps, const std::vector<Step::Kind>& kinds) {
  std::string statements;
  for (const Step& step : steps) {
    if (std::ranges::count(kinds, step.kind) > 0) statements += step.statement + ";\n";
  }
  return statements;
}

std::string open_workshop_sql(const Twin& twin) {
  return fmt::format("CREATE SCHEMA {}; SET LOCAL default_tablespace = ''; {}",
                     sql::identifier(twin.schema), usual_path_sql);
}

std::vector<Finding> try_twin(pg::Connection& connection, const Twin& twin) {
  std::vector<Finding> findings = swap_obstacles(connection, twin);
  const std::vector<Step> steps = structure_steps(connection, twin);
  const pg::Transaction never_committed(connection, "BEGIN;" + open_workshop_sql(twin));
  std::vector<std::string> failed;
  for (const Step& step : steps) {
    if (std::ranges::count(failed, step.object) > 0) continue;
    const std::optional<Finding> objection = try_step(connection, twin, step);
    if (!objection) continue;
    findings.push_back(*objection);
    if (step.kind == Step::Kind::table) break;
    failed.push_back(step.object);
  }
  connection.execute(pinned_path_sql);
  // A default or check that names its own table would tie the twin to the old one.
  return findings.empty() ? swap_obstacles(connection, twin) : findings;
}

SwapLocks::SwapLocks(pg::Connection& connection, const Twin& twin) {
  for (const pg::Row row : ask(connection, twin, locks_sql)) {
    exclusive_.push_back(row.text(0));
    if (!row.is_null(1)) gentle_ += row.text(1) + ";";
  }
}

std::string SwapLocks::displace_autovacuum_sql() const {
  return "SET LOCAL lock_timeout = '3s';" + gentle_;
}

std::string SwapLocks::take_sql(int attempt, Seconds patience) const {
  std::vector<std::string> statements = exclusive_;
  if (attempt % 2 == 0) std::ranges::reverse(statements);
  return fmt::format("SET LOCAL lock_timeout = {};", whole_milliseconds(patience)) +
         within_sql(patience, join(statements, ";"));
}

std::string within_sql(Seconds limit, const std::string& statements) {
  return fmt::format("SET LOCAL statement_timeout = {}; DO {};", whole_milliseconds(limit),
                     sql::literal("BEGIN EXECUTE " + sql::literal(statements) + "; END"));
}

}  // namespace ballast::shard
