#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "control/config.h"
#include "control/furnish.h"
#include "control/members.h"
#include "control/membership.h"
#include "control/sequence_places.h"
#include "core/error.h"
#include "os/fault.h"
#include "os/log.h"
#include "pg/url.h"
#include "shard/fence_triggers.h"
#include "shard/own_tables.h"
#include "shard/preflight.h"
#include "shard/shard.h"
#include "shard/table.h"

namespace ballast::control {
namespace {

const Shard* member_named(const Fleet& fleet, const std::string& name) {
  const auto found =
      std::ranges::find_if(fleet.shards, [&](const Shard& member) { return member.name == name; });
  return found == fleet.shards.end() ? nullptr : &*found;
}

// Whether ballast is there already, left by "shard remove" or by a crash of "shard add".
bool is_returning(const Fleet& fleet, pg::Connection& fresh) {
  const auto identity = shard::identity(fresh);
  if (!identity) {
    const bool holds_catalog =
        catalog::installed(fresh) && catalog::load_fleet(fresh).id == fleet.id;
    if (!holds_catalog) require_no_own_schema(fresh);
    return false;
  }
  if (identity->fleet == fleet.id && member_named(fleet, identity->name) == nullptr &&
      !shard_in_use(fresh)) {
    return true;
  }
  throw Error(ErrorKind::refused,
              fmt::format("that database is shard \"{}\" of {}, or a copy of it", identity->name,
                          identity->fleet == fleet.id ? "this fleet" : "fleet " + identity->fleet),
              "", "Give the address of an empty database.");
}

// A newer server's schema may use what an older one lacks.
pg::Connection& model_among(std::vector<pg::Connection>& shards) {
  return *std::min_element(shards.begin(), shards.end(), [](const auto& left, const auto& right) {
    return left.major_version() < right.major_version();
  });
}

// Asked before anything is locked, as the fence will refuse every write to these rows.
void confirm_rows(const std::vector<shard::Table>& tables, pg::Connection& fresh,
                  const Confirm& confirm) {
  for (const shard::Table& table : tables) {
    const bool filled =
        std::ranges::any_of(table.leaves, [](auto& leaf) { return leaf.pages > 0; });
    if (!filled || fresh.execute("SELECT FROM " + table.name.sql() + " LIMIT 1").empty()) continue;
    confirm(fmt::format(R"(Table "{}" on {} has rows. A new shard owns no key, so it will refuse )"
                        "writes to them. Add it anyway?",
                        table.name.display(), fresh.label()));
    return;
  }
}

// Where all tables are whole, a shard may be furnished and yet have none of them.
bool is_bare(const std::vector<shard::Table>& tables, pg::Connection& fresh) {
  if (std::ranges::any_of(tables, [](const auto& table) { return table.oid != 0; })) return false;
  if (std::ranges::any_of(tables, [](const auto& table) { return !table.position; })) return true;
  const pg::Result objects = fresh.execute(R"(
    SELECT FROM pg_depend d JOIN pg_namespace n ON (n.tableoid, n.oid) = (d.refclassid, d.refobjid)
    WHERE n.nspname !~ '^(pg_|(ballast|information_schema)$)'
      AND d.classid = ANY ('{pg_class,pg_proc,pg_type}'::regclass[])
      AND NOT EXISTS (SELECT FROM pg_depend e
                      WHERE (e.classid, e.objid) = (d.classid, d.objid) AND e.deptype = 'e') LIMIT 1)");
  return objects.empty();
}

// All or nothing. Says whether it created the tables.
bool furnish(const Fleet& fleet, const Map& map, const std::string& name, bool returning,
             std::vector<pg::Connection>& shards, pg::Connection& fresh, const Confirm& confirm) {
  const std::vector<shard::Table> tables = shard::describe_tables(fresh, fleet.tables);
  confirm_rows(tables, fresh, confirm);
  const bool bare = is_bare(tables, fresh);
  pg::Transaction transaction(fresh);
  if (returning) {
    fresh.query(
        "WITH forgotten AS (DELETE FROM ballast.pin) UPDATE ballast.shard SET name = $1, stamp = 0",
        {name});
  } else {
    // First, since the application's views and policies may call ballast.owns().
    const Map without_pins{map.version, map.spans};
    shard::install(fresh, fleet, without_pins, name, {});
    fresh.execute(shard::mark_own_tables_sql);
  }
  // Nobody waits for this database yet, and pg_dump may take long.
  fresh.execute("SET LOCAL idle_in_transaction_session_timeout = 0");
  if (bare) {
    pg::Connection& model = model_among(shards);
    copy_schema(model, fresh, without_whole_tables(fleet, model));
  }
  shard::refuse_if_blocked("add the shard", shard::preflight_adoption(fleet, fresh));
  copy_reference_tables(fleet, model_among(shards), fresh);
  place_sequences(fleet, shards, fresh, bare);
  // So that no write gets into the new tables before their fence does.
  if (bare) shard::fence_new_tables(fresh, shard::unfenced(fresh, fleet.tables));
  transaction.commit();
  return bare;
}

}  // namespace

FleetChange add_shard(pg::Connection& catalog, const Shard& shard, const Confirm& confirm) {
  validate(shard);
  lock_administration(catalog);
  Fleet fleet = catalog::load_fleet(catalog);
  const Map map = catalog::load_map(catalog);
  if (const Shard* const member = member_named(fleet, shard.name)) {
    if (pg::parse_url(member->url) == pg::parse_url(shard.url)) return {false, map.version};
    throw Error(ErrorKind::refused,
                fmt::format("the fleet has a shard \"{}\" at another address", shard.name),
                fmt::format("Its address is {}.", pg::redact(member->url)),
                R"(Choose another name, or change the address with "ballast shard replace".)");
  }
  require_no_open_rekey(catalog, "add a shard");
  pg::Connection fresh(shard::address(shard));
  require_supported(fresh);
  const bool returning = is_returning(fleet, fresh);
  std::vector<pg::Connection> shards = open_all(fleet);
  FleetChange change{true};
  if (furnish(fleet, map, shard.name, returning, shards, fresh, confirm)) {
    change.remarks.push_back(
        fmt::format("Created the tables as {} has them.", model_among(shards).label()));
  }
  os::fault_point("shard-add.furnished");
  shard::install_fence(fresh, fleet.tables);
  os::fault_point("shard-add.fenced");

  pg::Transaction transaction = catalog::begin_locking_fleet(catalog);
  catalog::save_shard(catalog, shard);
  change.version =
      publish_membership(catalog, fmt::format("added shard \"{}\"", shard.name)).version;
  transaction.commit();

  fleet.shards.push_back(shard);
  for (const shard::Finding& finding :
       shard::preflight_move(fleet, model_among(shards), fresh, {}, {})) {
    if (finding.blocks) log::warning("{}. {}", finding.problem, finding.remedy);
  }
  return change;
}

}  // namespace ballast::control
