#include "shard/feeds.h"

#include "core/sql_text.h"

namespace ballast::shard {
namespace {

constexpr const char* feeds_sql = R"(
  SELECT n - 1, a.attname, a.attname = key,
    EXISTS (
      SELECT FROM (SELECT a.attrelid AS relid UNION SELECT relid FROM pg_partition_tree(a.attrelid)) p
      JOIN pg_index i ON i.indrelid = p.relid AND i.indisunique,
      LATERAL (SELECT array_agg(x.attname) AS names FROM pg_attribute x WHERE x.attrelid = p.relid
               AND x.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])) held
      WHERE a.attname = ANY (held.names) AND key <> ALL (held.names)),
    base.typname = 'int8' AND s.seqtypid = 'int8'::regtype, base.typname IN ('int2', 'int4', 'int8'),
    coalesce(nullif(replace(pg_get_expr(d.adbin, d.adrelid),
                            format('nextval(%L::regclass)', c.oid::regclass), '?'), '?'), ''),
    pg_has_role(c.relowner, 'USAGE') AND has_sequence_privilege(s.seqrelid, 'SELECT'),
    c.oid::regclass, s.seqincrement, s.seqstart, s.seqmin, s.seqmax, s.seqcache, s.seqcycle
  FROM unnest($1::text[], $2::name[]) WITH ORDINALITY listed(name, key, n)
  JOIN pg_attribute a ON a.attrelid = to_regclass(name) AND a.attnum > 0 AND NOT a.attisdropped
  JOIN pg_type t ON t.oid = a.atttypid
  JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
  LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
  CROSS JOIN LATERAL (
    SELECT refobjid AS oid FROM pg_depend
    WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass
    UNION SELECT objid FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = a.attrelid AND refobjsubid = a.attnum
      AND classid = 'pg_class'::regclass) used
  JOIN pg_sequence s ON s.seqrelid = used.oid JOIN pg_class c ON c.oid = s.seqrelid
  ORDER BY n, a.attname, c.relname)";

void read_values(pg::Connection& connection, std::vector<Feed>& feeds) {
  std::string reads;
  for (const Feed& feed : feeds) {
    if (feed.owned) reads += "SELECT last_value, is_called FROM " + feed.sequence.name + ";";
  }
  if (reads.empty()) return;
  const std::vector<pg::Result> values = connection.execute_all(reads);
  auto value = values.begin();
  for (Feed& feed : feeds) {
    if (!feed.owned) continue;
    feed.sequence.last_value = (*value)[0].integer(0);
    feed.sequence.called = (*value++)[0].boolean(1);
  }
}

}  // namespace

std::vector<Feed> describe_feeds(pg::Connection& connection, const Fleet& fleet) {
  std::vector<std::string> names;
  std::vector<std::string> keys;
  for (const ShardedTable& table : fleet.tables) {
    names.push_back(table.name.sql());
    keys.push_back(table.sole_column());
  }
  std::vector<Feed> feeds;
  for (const pg::Row row : connection.query(feeds_sql, {sql::array(names), sql::array(keys)})) {
    feeds.push_back({fleet.tables.at(row.integer(0)).name,
                     row.text(1),
                     row.boolean(2),
                     row.boolean(3),
                     row.boolean(4),
                     row.boolean(5) && row.view(6).empty(),
                     row.text(6),
                     row.boolean(7),
                     {row.text(8), 0, false, row.integer(9), row.integer(10), row.integer(11),
                      row.integer(12), row.integer(13), row.boolean(14)}});
  }
  read_values(connection, feeds);
  return feeds;
}

const Feed* rival_of(const Feed& feed, const std::vector<Feed>& others) {
  const Feed* rival = nullptr;
  for (const Feed& other : others) {
    if (other.table != feed.table || other.column != feed.column) continue;
    if (rival == nullptr || other.sequence.name == feed.sequence.name) rival = &other;
  }
  if (rival == nullptr || feed.is_key || feed.sequence.cycles || rival->sequence.cycles ||
      feed.expression != rival->expression) {
    return nullptr;
  }
  return rival;
}

}  // namespace ballast::shard
