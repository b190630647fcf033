#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/shell_word.h"
#include "core/stats.h"
#include "pg/durability.h"
#include "shard/lock_table.h"
#include "shard/preflight/checks.h"

namespace ballast::shard::checks {
namespace {

constexpr double pages_sampled = 2000;

void lacks(const Site& site, const std::string& privilege, const std::string& remedy,
           Findings& findings) {
  findings.push_back(
      {true, fmt::format("role {} lacks {} on {}", site.role, privilege, site.label), remedy});
}

void grantable(const Site& site, const std::string& privilege, Findings& findings) {
  lacks(site, privilege, fmt::format("GRANT {} TO {};", privilege, site.role), findings);
}

void callable(Site& site, const char* functions, Findings& findings) {
  for (const pg::Row row : site.connection.query(
           "SELECT oid::regprocedure FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace"
           " AND proname = ANY ($1) AND NOT has_function_privilege(oid, 'EXECUTE') ORDER BY "
           "proname",
           {functions})) {
    grantable(site, "EXECUTE ON FUNCTION " + row.text(0), findings);
  }
}

// Managed services grant this in ways of their own, so only trying tells.
void try_replication(const Site& site, Findings& findings) {
  pg::Address address = site.connection.address();
  address.replication = true;
  try {
    const pg::Connection stream(address);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::connection_lost) throw;
    findings.push_back(
        {true,
         fmt::format("role {} cannot open a replication connection to {}: {}", site.role,
                     site.label, error.detail()),
         fmt::format("Connect without a pooler, and run: ALTER ROLE {} REPLICATION;", site.role)});
  }
}

// Estimated from a sample of pages, with indexes and TOAST.
double bytes_of(Site& source, const Slice& slice, const Slice& stale) {
  double total = 0;
  for (std::size_t n = 0; n < source.tables.size() && !slice.empty(); ++n) {
    double pages = 1;
    double bytes = 0;
    for (const Leaf& leaf : source.tables[n].leaves) {
      pages += static_cast<double>(leaf.pages);
      bytes += static_cast<double>(leaf.bytes);
    }
    if (!source.has(n)) continue;
    if (const auto& position = source.tables[n].position) {
      total += stale.ranges.contains(*position) ? 0 : bytes;
      continue;
    }
    total += bytes *
             source.connection
                 .execute(fmt::format(
                     "SELECT avg(({} AND NOT {})::int) FROM {} TABLESAMPLE SYSTEM ({})",
                     source.rows_of(slice, n), source.rows_of(stale, n),
                     source.tables[n].name.sql(), std::min(100.0, 100 * pages_sampled / pages)))[0]
                 .real(0);
  }
  return total;
}

}  // namespace

void privileges(Site& site, Findings& findings) {
  try {
    const pg::Transaction trial(site.connection,
                                "BEGIN; SET LOCAL session_replication_role = replica");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::database) throw;
    grantable(site, "SET ON PARAMETER session_replication_role", findings);
  }
  const std::vector<pg::Result> results = site.connection.execute_all(
      "SELECT pg_has_role('pg_read_all_stats', 'USAGE');" + site.with_parts + R"(
      SELECT string_agg(wanted, ', ') || ' ON ' || relid::regclass::text
      FROM part, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) wanted, pg_class c
      WHERE c.oid = relid AND pg_has_role(c.relowner, 'USAGE') AND NOT has_table_privilege(relid, wanted)
      GROUP BY relid)");
  if (!results[0][0].boolean(0)) grantable(site, "pg_monitor", findings);
  for (const pg::Row row : results[1]) grantable(site, row.text(0), findings);
  callable(site, "{pg_terminate_backend}", findings);
}

void standbys(Site& site, Findings& findings) {
  if (site.member.standbys == 0) return;
  const std::int64_t streaming =
      site.connection.execute(fmt::format("SELECT count(*) FROM {} standby", pg::standbys_sql))[0]
          .integer(0);
  if (streaming >= site.member.standbys) return;
  findings.push_back({true,
                      fmt::format("{} has {} of its {} required standbys", site.label, streaming,
                                  site.member.standbys),
                      fmt::format("Bring them back, or run \"ballast shard set {} --standbys {}\".",
                                  shell_word(site.member.name), streaming)});
}

void lock_table(Site& site, std::span<const Table> tables, Findings& findings) {
  constexpr int fewest_sessions = locking_sessions_beside_lanes + 1;
  const double sessions = sessions_in_lock_table(site.connection, tables);
  if (sessions >= fewest_sessions) return;
  const double allowed = site.connection.execute("SHOW max_locks_per_transaction")[0].real(0);
  findings.push_back(
      {true,
       fmt::format("{} has too many partitions for a move, which would fill its lock table",
                   site.label),
       fmt::format("Set max_locks_per_transaction to {} or more, and restart it.",
                   std::ceil(allowed * 2 * fewest_sessions / sessions))});
}

void change_capture(Site& source, Findings& findings) {
  // What ballast's own moves hold comes free by itself.
  const pg::Result result = source.connection.execute(R"(
    SELECT current_setting('wal_level'), current_setting('max_slot_wal_keep_size') <> '-1',
      current_setting('max_replication_slots')::int
        > (SELECT count(*) FROM pg_replication_slots WHERE slot_name !~ '^ballast_'),
      current_setting('max_wal_senders')::int > count(*) FILTER (WHERE application_name !~ '^ballast'),
      current_setting('max_wal_senders')::int > count(*)
    FROM pg_stat_replication)");
  const pg::Row server = result[0];
  if (server.view(0) != "logical") {
    findings.push_back(
        {false,
         fmt::format("{} has wal_level = {}, so moves away from it capture changes with a trigger, "
                     "which slows writes to the moving keys",
                     source.label, server.view(0)),
         "To avoid that, set wal_level = logical and restart it."});
    return;
  }
  if (!server.boolean(1)) {
    findings.push_back(
        {false,
         fmt::format(
             "{} does not cap the WAL that a slot keeps, so moves away from it use a temporary "
             "slot, and compare all copied rows again after an interruption",
             source.label),
         "To avoid that: ALTER SYSTEM SET max_slot_wal_keep_size = '16GB'; SELECT "
         "pg_reload_conf();"});
  }
  if (!server.boolean(2)) {
    findings.push_back(
        {true, source.label + " has no free replication slot",
         "Drop a slot that is not in use, or raise max_replication_slots and restart it."});
  }
  if (!server.boolean(3)) {
    findings.push_back(
        {true, source.label + " has no free WAL sender", "Raise max_wal_senders, and restart it."});
  }
  if (server.boolean(4)) try_replication(source, findings);
  callable(source,
           "{pg_create_logical_replication_slot,pg_logical_emit_message,pg_drop_replication_slot}",
           findings);
}

void capacity(Site& source, Site& target, const Slice& slice, const Slice& stale,
              Findings& findings, std::optional<double> planned_bytes) {
  if (target.member.capacity_bytes == 0) return;
  const pg::Result sizes = target.connection.execute(
      "SELECT pg_database_size(current_database()), "
      "pg_size_bytes(current_setting('max_wal_size'))");
  const auto declared = static_cast<double>(target.member.capacity_bytes);
  const double free = declared - sizes[0].real(0);
  const double rows = planned_bytes ? *planned_bytes * least_expansion / planned_slack
                                    : bytes_of(source, slice, stale);
  const double needed = rows + std::min(rows, sizes[0].real(1));
  if (needed <= free) return;
  const std::string remedy =
      fmt::format(R"(Move less to it, or add disk and run "ballast shard set {} --capacity SIZE".)",
                  shell_word(target.member.name));
  if (slice.empty()) {
    findings.push_back(
        {false, fmt::format("{} is over its capacity of {}", target.label, format_bytes(declared)),
         remedy});
    return;
  }
  findings.push_back(
      {true,
       fmt::format("{} needs {} for rows, indexes and WAL, but has {} free of its capacity of {}",
                   target.label, format_bytes(needed), format_bytes(std::max(0.0, free)),
                   format_bytes(declared)),
       remedy});
}

}  // namespace ballast::shard::checks
