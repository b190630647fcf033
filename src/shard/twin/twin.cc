#include "shard/twin/twin.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"
#include "pg/attempt.h"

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

// Planning these takes longer than running them, and a swap asks again under its lock.
pg::Result ask(pg::Connection& connection, const Twin& twin, const char* name,
               const char* question) {
  if (connection.query("SELECT FROM pg_prepared_statements WHERE name = $1", {name}).empty())
    connection.execute(fmt::format("PREPARE {} (text) AS {}{}", name, parts_sql, question));
  const Partitioning layout = twin.layout.value_or(Partitioning{});
  std::vector<std::string> arguments{twin.table.sql(),
                                     twin.schema,
                                     layout.key,
                                     sql::array(layout.names),
                                     sql::array(layout.bounds),
                                     sql::array(twin.identity)};
  for (std::string& argument : arguments) argument = sql::literal(argument);
  return std::move(connection.execute_all(
      fmt::format("SET LOCAL plan_cache_mode = force_generic_plan; EXECUTE {} ({});"
                  "SET LOCAL plan_cache_mode TO DEFAULT",
                  name, join(arguments, ", ")))[1]);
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
  const std::optional<Error> error = pg::attempt(connection, step.statement);
  if (!error) return std::nullopt;
  const std::string reason = replace_all(error->what(), connection.label() + ": ", "");
  const std::string remedy =
      error->hint().empty() ? "Change that, or choose another layout." : error->hint();
  return finding(connection, twin, fmt::format("cannot create {}: {}", step.object, reason),
                 std::string(trim(error->detail() + " " + remedy)));
}

}  // namespace

std::string twin_schema(std::int64_t move) { return fmt::format("ballast_twin_{}", move); }

std::vector<Step> structure_steps(pg::Connection& connection, const Twin& twin) {
  return read_steps(ask(connection, twin, "twin_structure", structure_sql));
}

std::vector<Step> swap_steps(pg::Connection& connection, const Twin& twin) {
  return read_steps(ask(connection, twin, "twin_swap", swap_sql));
}

std::vector<Finding> swap_obstacles(pg::Connection& connection, const Twin& twin) {
  std::vector<Finding> findings;
  for (const pg::Row row : ask(connection, twin, "twin_obstacles", obstacles_sql))
    findings.push_back(finding(connection, twin, row.text(0), row.text(1)));
  return findings;
}

std::string statements_of(const std::vector<Step>& steps, const std::vector<Step::Kind>& kinds) {
  std::string statements;
  for (const Step& step : steps) {
    if (std::ranges::contains(kinds, step.kind)) statements += step.statement + ";\n";
  }
  return statements;
}

std::string open_workshop_sql(const Twin& twin) {
  return fmt::format("CREATE SCHEMA {}; {}", sql::identifier(twin.schema), building_sql);
}

std::vector<Finding> try_twin(pg::Connection& connection, const Twin& twin) {
  std::vector<Finding> findings = swap_obstacles(connection, twin);
  const std::vector<Step> steps = structure_steps(connection, twin);
  const pg::Transaction never_committed(connection, "BEGIN;" + open_workshop_sql(twin));
  std::vector<std::string> failed;
  for (const Step& step : steps) {
    if (std::ranges::contains(failed, step.object)) continue;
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

bool has_layout(pg::Connection& connection, const Twin& twin) {
  const auto layout_of = [&connection](const TableName& table) {
    return connection
        .query(
            "SELECT concat(pg_get_partkeydef(c.oid), pg_get_expr(relpartbound, c.oid))"
            " FROM pg_partition_tree($1::regclass) JOIN pg_class c ON c.oid = relid ORDER BY 1",
            {table.sql()})
        .column(0);
  };
  const std::vector<std::string> present = layout_of(twin.table);
  if (!twin.layout || present.size() != twin.layout->bounds.size() + 1) return false;
  // Only the server knows which spellings of a bound are the same.
  const std::vector<Step> steps = structure_steps(connection, twin);
  const pg::Transaction never_committed(connection, "BEGIN;" + open_workshop_sql(twin));
  for (const Step& step : steps) {
    if (step.kind == Step::Kind::table && try_step(connection, twin, step)) return false;
  }
  connection.execute(pinned_path_sql);
  return layout_of(twin.name()) == present;
}

SwapLocks::SwapLocks(pg::Connection& connection, const Twin& twin) {
  for (const pg::Row row : ask(connection, twin, "twin_locks", locks_sql)) {
    if (row.boolean(0)) {
      add_table(row.text(1));
    } else {
      exclusive_.push_back(row.text(1));
    }
  }
  // The last round still writes to the twin, which nobody else uses.
  gentle_ += fmt::format("LOCK TABLE {} IN SHARE UPDATE EXCLUSIVE MODE;", twin.name().sql());
}

SwapLocks::SwapLocks(const TableName& table) { add_table(table.sql()); }

void SwapLocks::add_table(const std::string& name) {
  exclusive_.push_back(fmt::format("LOCK TABLE {} IN ACCESS EXCLUSIVE MODE", name));
  gentle_ += fmt::format("LOCK TABLE {} IN SHARE UPDATE EXCLUSIVE MODE;", name);
}

std::string SwapLocks::displace_autovacuum_sql() const {
  return "SET LOCAL lock_timeout = '3s';" + gentle_;
}

std::string SwapLocks::take_sql(int attempt, Seconds pause_limit) const {
  std::vector<std::string> statements = exclusive_;
  if (attempt % 2 == 0) std::ranges::reverse(statements);
  const Seconds wait = patience(attempt, pause_limit);
  // The statement's limit also covers the work, of which there is more with many partitions.
  return fmt::format(
             "SET LOCAL lock_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {};",
             whole_milliseconds(wait), whole_milliseconds(pause_limit)) +
         within_sql(wait * 1.5, join(statements, ";")) +
         fmt::format("SET LOCAL statement_timeout = {};", whole_milliseconds(pause_limit));
}

Seconds SwapLocks::patience(int attempt, Seconds pause_limit) {
  // Well under the usual deadlock_timeout, so that in a deadlock it is the swap that gives way.
  return std::min({Seconds(0.025) * std::pow(1.5, attempt - 1), pause_limit / 3, Seconds(0.4)});
}

std::string within_sql(Seconds limit, const std::string& statements) {
  return fmt::format("SET LOCAL statement_timeout = {}; DO {};", whole_milliseconds(limit),
                     sql::literal("BEGIN EXECUTE " + sql::literal(statements) + "; END"));
}

}  // namespace ballast::shard
