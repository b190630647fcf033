#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "core/partitioning.h"
#include "pg/connection.h"
#include "shard/preflight.h"

// A twin is a new copy of a table, or of one partition, that will take its place. It is made in a
// schema of its own, where it and its indexes already have their final names.
namespace ballast::shard {

struct Twin {
  TableName table;
  std::string schema;
  std::optional<Partitioning> layout;  // Otherwise the table's own.
  std::vector<std::string> identity;   // The columns by which rounds will look rows up.

  [[nodiscard]] TableName name() const { return {schema, table.name}; }
};

struct Step {
  enum class Kind : std::uint8_t {
    table,   // Makes the bare twin.
    lookup,  // Makes an index that must be there while rows are copied.
    index,   // One CREATE INDEX on a leaf, which could be run CONCURRENTLY.
    swap,
    rest,
  };

  Kind kind = Kind::rest;
  std::string object;  // For messages: `index "t_v_idx"`.
  TableName relation;  // The table that it locks; for `index`, the index.
  std::string statement;

  bool operator==(const Step&) const = default;
};

[[nodiscard]] std::string twin_schema(std::int64_t move);

// Each of these reads the table as it is now, and changes nothing.

// What makes the twin in its schema, in order. Any change of the table that the twin would miss
// changes these steps.
[[nodiscard]] std::vector<Step> structure_steps(pg::Connection& connection, const Twin& twin);

// The steps of kind `swap` drop the table and put the twin in its place, with all that belonged
// to it or depended on it. Foreign keys are then NOT VALID, until the remaining steps have run.
[[nodiscard]] std::vector<Step> swap_steps(pg::Connection& connection, const Twin& twin);

// What the swap would lose or break.
[[nodiscard]] std::vector<Finding> swap_obstacles(pg::Connection& connection, const Twin& twin);

// Statements, each ending in a semicolon, for the steps of these kinds.
[[nodiscard]] std::string statements_of(const std::vector<Step>& steps,
                                        const std::vector<Step::Kind>& kinds);

// Creates the twin's schema, and readies the transaction for structure steps: functions behind
// checks and indexes may rely on the search path that the role normally has.
[[nodiscard]] std::string open_workshop_sql(const Twin& twin);
inline constexpr const char* usual_path_sql = "SET LOCAL search_path TO DEFAULT;";
// For the steps, in a later transaction.
inline constexpr const char* building_sql =
    "SET LOCAL default_tablespace = ''; SET LOCAL search_path TO DEFAULT;";
inline constexpr const char* pinned_path_sql = "SET LOCAL search_path = pg_catalog, pg_temp;";

// Makes the empty twin and rolls it back, so that the server itself says what it cannot have.
// Gives all obstacles. Call outside a transaction.
[[nodiscard]] std::vector<Finding> try_twin(pg::Connection& connection, const Twin& twin);

// Whether the table is already partitioned as the twin would be. Call outside a transaction.
[[nodiscard]] bool has_layout(pg::Connection& connection, const Twin& twin);

// The locks of a swap.
class SwapLocks {
 public:
  SwapLocks(pg::Connection& connection, const Twin& twin);
  // Of that table alone.
  explicit SwapLocks(const TableName& table);

  // Stops no writer, and may wait long enough for autovacuum to give way.
  [[nodiscard]] std::string displace_autovacuum_sql() const;
  // Takes them all, or fails with `timed_out`. Tries grow more patient, and alternate in their
  // order, since an application may reach the tables in either. If the worker then stalls for
  // `pause_limit`, the server ends its session.
  [[nodiscard]] std::string take_sql(int attempt, Seconds pause_limit) const;
  // How long that try, counted from 1, may keep the application waiting for the locks.
  [[nodiscard]] static Seconds patience(int attempt, Seconds pause_limit);

 private:
  void add_table(const std::string& name);

  std::vector<std::string> exclusive_;
  std::string gentle_;
};

// Runs `statements` as one, which the server cancels after `limit`. The limit then stays on each
// statement of the transaction.
[[nodiscard]] std::string within_sql(Seconds limit, const std::string& statements);

}  // namespace ballast::shard
