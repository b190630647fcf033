#include "control/migrate.h"

#include <fmt/core.h>

#include "catalog/catalog.h"
#include "control/members.h"
#include "core/error.h"
#include "core/formats.h"
#include "core/text.h"
#include "shard/fence_triggers.h"
#include "shard/own_tables.h"

namespace ballast::control {
namespace {

// The table whose one row holds the format. Its columns that are read here never change.
TableName record_of(Schema schema) {
  return {"ballast", schema == Schema::catalog ? "fleet" : "shard"};
}

struct Pending {
  pg::Connection* connection;
  TableName record;
  Migrated change;
  std::string statements;  // Empty if it is current.
};

Pending pending_on(pg::Connection& connection, Schema schema, const std::string& key_type) {
  const TableName record = record_of(schema);
  const Migrated change{connection.label(),
                        connection.execute("SELECT format FROM " + record.sql())[0].integer(0),
                        current_format(schema)};
  const std::string steps = migration_sql(schema, change.what, change.from);
  if (steps.empty()) return {&connection, record, change, ""};
  return {&connection, record, change,
          fmt::format("{} UPDATE {} SET format = {}; {}", replace_all(steps, "{{key}}", key_type),
                      record.sql(), change.to, shard::mark_own_tables_sql)};
}

// Calls `look` on the catalog as it will be, since this release cannot read it as it is.
void preview(const Pending& catalog, const std::function<void()>& look) {
  const pg::Transaction never_committed(*catalog.connection);
  catalog.connection->execute("SET LOCAL lock_timeout = '1s';" + catalog.statements);
  look();
}

// With no name, any shard of the fleet will do.
void require_shard_of(pg::Connection& connection, const Fleet& fleet, const std::string& name) {
  require_supported(connection);
  if (!connection.execute("SELECT to_regclass('ballast.shard')")[0].is_null(0) &&
      !connection
           .query("SELECT FROM ballast.shard WHERE fleet = $1 AND $2 IN (name, '')",
                  {fleet.id, name})
           .empty()) {
    return;
  }
  throw Error(ErrorKind::refused,
              fmt::format("the address of {} leads to another database", connection.label()), "",
              "Point the address at the shard's primary.");
}

}  // namespace

std::vector<Migrated> migrate(const std::string& catalog_url,
                              const std::vector<std::string>& former_shards,
                              const Confirm& confirm) {
  pg::Connection catalog(catalog::address(catalog_url));
  catalog::require_installed(catalog);
  lock_administration(catalog);
  const std::string key_type = catalog.execute("SELECT key_type FROM ballast.fleet")[0].text(0);
  const Pending of_catalog = pending_on(catalog, Schema::catalog, key_type);
  Fleet fleet;
  preview(of_catalog, [&] { fleet = catalog::load_fleet(catalog); });

  std::vector<pg::Connection> shards = connect_all(fleet.shards);
  for (const std::string& url : former_shards)
    shards.emplace_back(pg::Address{url, "a former shard"});
  std::vector<Pending> work;
  for (std::size_t index = 0; index < shards.size(); ++index) {
    require_shard_of(shards[index], fleet,
                     index < fleet.shards.size() ? fleet.shards[index].name : "");
    work.push_back(pending_on(shards[index], Schema::shard, key_type));
  }
  // Last, so that until every shard is done the older release can still replace a failed one.
  work.push_back(of_catalog);
  std::erase_if(work, [](const Pending& pending) { return pending.statements.empty(); });
  if (work.empty()) return {};

  confirm("Migrate the fleet? Older releases of ballast will refuse it afterwards.");
  try {
    preview(of_catalog, [&] { require_no_unfinished_move(catalog, "migrate"); });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::refused) throw;
    throw Error(error.kind(), error.what(), error.detail(),
                "Resume or abort it with the release that started it.");
  }
  std::vector<Migrated> done;
  for (const Pending& pending : work) {
    shard::alter_gently(*pending.connection, pending.record, pending.statements);
    done.push_back(pending.change);
  }
  return done;
}

}  // namespace ballast::control
