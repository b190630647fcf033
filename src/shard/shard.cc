#include "shard/shard.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/formats.h"
#include "core/schema_text.h"
#include "core/sql_text.h"
#include "shard/fence_state.h"

namespace ballast::shard {
namespace {

const char* const schema_sql =
#include "embedded/shard.sql.inc"
    ;

}  // namespace

pg::Address address(const Shard& shard) {
  return {shard.url, fmt::format("shard \"{}\"", shard.name)};
}

std::optional<Identity> identity(pg::Connection& connection) {
  if (connection.execute("SELECT to_regclass('ballast.shard')")[0].is_null(0)) return std::nullopt;
  // It names no other column, since a later format may lack any.
  const pg::Result result =
      connection.execute("SELECT format, pg_is_in_recovery(), * FROM ballast.shard");
  const pg::Row row = result[0];
  require_current_format(Schema::shard, "the schema on " + connection.label(), row.integer(0));
  return Identity{row.text(4),    row.text(5),    parse_multirange(row.view(6)),
                  row.integer(7), row.integer(8), row.boolean(1)};
}

void require_identity(pg::Connection& connection, const Fleet& fleet, const std::string& name) {
  const auto found = identity(connection);
  const std::string hint = fmt::format(
      R"(Point the address at the shard's primary, or run "ballast shard replace {} URL".)", name);
  if (!found || found->fleet != fleet.id || found->name != name) {
    throw Error(
        ErrorKind::refused,
        fmt::format("the address of shard \"{}\" leads to another database", name),
        found ? fmt::format("That one is shard \"{}\" of fleet {}.", found->name, found->fleet)
              : "ballast is not installed there.",
        hint);
  }
  if (found->standby) {
    throw Error(ErrorKind::connection_lost, fmt::format("shard \"{}\" is a standby", name), "",
                hint);
  }
}

pg::Connection open(const Fleet& fleet, const std::string& name) {
  pg::Connection connection(address(fleet.shard(name)));
  require_identity(connection, fleet, name);
  return connection;
}

void install(pg::Connection& connection, const Fleet& fleet, const Map& map,
             const std::string& name, const Locator& locate) {
  const RangeSet owned = ranges_of(map, name);
  const auto stamp = map.stamps.find(name);
  connection.execute(schema_for(fleet.key, schema_sql));
  connection.query("INSERT INTO ballast.shard VALUES (true, $1, $2, $3, $4, $5, 0)",
                   {current_format(Schema::shard), fleet.id, name, to_multirange(owned),
                    stamp == map.stamps.end() ? 0 : stamp->second});
  std::vector<std::string_view> keys;
  std::vector<std::string_view> owners;
  for (const auto& [key, owner] : map.pins) {
    if (owner != name && !owned.contains(locate(key))) continue;
    keys.emplace_back(key);
    owners.emplace_back(owner);
  }
  connection.query(fmt::format("INSERT INTO ballast.pin SELECT * FROM unnest($1::{}[], $2::text[])",
                               sql_type(fleet.key.type)),
                   {sql::array(keys), sql::array(owners)});
  tell_of_map(connection, map);
  rewrite_fence(connection, fleet.key);
}

void tell_of_map(pg::Connection& connection, const Map& map) {
  std::map<std::string, std::vector<Range>> by_shard;
  for (const Span& span : map.spans) by_shard[span.shard].push_back(span.range);
  std::vector<std::string> names;
  std::vector<std::string> ranges;
  for (auto& [name, owned] : by_shard) {
    names.push_back(name);
    ranges.push_back(to_multirange(RangeSet(std::move(owned))));
  }
  connection.query(R"(
    WITH news AS (UPDATE ballast.shard SET version = $1 WHERE version <= $1 RETURNING 1),
    gone AS (DELETE FROM ballast.peer USING news WHERE name <> ALL ($2::text[]))
    INSERT INTO ballast.peer SELECT p.* FROM news, unnest($2, $3::int8multirange[]) p
    ON CONFLICT (name) DO UPDATE SET owned = excluded.owned)",
                   {map.version, sql::array(names), sql::array(ranges)});
}

}  // namespace ballast::shard
