#include "catalog/stats.h"

#include <fmt/core.h>

#include <map>

#include "core/sql_text.h"

namespace ballast::catalog {
namespace {

// Rows for one INSERT, held as an array for each column.
class Columns {
 public:
  explicit Columns(std::vector<std::string> types)
      : types_(std::move(types)), arrays_(types_.size(), "{") {}

  void add(const std::vector<pg::Parameter>& values) {
    auto array = arrays_.begin();
    for (const pg::Parameter& value : values) sql::append_array_element(*array++, value.c_str());
  }

  void insert(pg::Connection& catalog, const std::string& table) const {
    std::string arguments;
    std::vector<pg::Parameter> parameters;
    for (std::size_t index = 0; index < types_.size(); ++index) {
      arguments += fmt::format("{}${}::{}[]", index == 0 ? "" : ", ", index + 1, types_[index]);
      parameters.emplace_back(arrays_[index] + "}");
    }
    catalog.query(fmt::format("INSERT INTO {} SELECT * FROM unnest({})", table, arguments),
                  parameters);
  }

 private:
  std::vector<std::string> types_;
  std::vector<std::string> arrays_;
};

void save_shards(pg::Connection& catalog, std::int64_t id, const std::vector<ShardStats>& shards) {
  Columns columns({"int8", "int4", "text", "float8", "float8", "float8", "float8", "float8",
                   "float8", "float8", "bool", "int8", "int8", "int8"});
  int place = 0;
  for (const ShardStats& shard : shards) {
    const Load& load = shard.owned;
    columns.add({id, place++, shard.name, load.bytes, load.rows, load.writes, load.reads,
                 shard.foreign_bytes, shard.foreign_rows, shard.error_bytes, shard.exact,
                 shard.table_bytes, shard.disk_bytes, shard.changes});
  }
  columns.insert(catalog, "ballast.shard_stats");
}

void save_details(pg::Connection& catalog, const Stats& stats) {
  catalog.execute("DELETE FROM ballast.range_stats; DELETE FROM ballast.key_stats");
  Columns ranges({"int8", "int8", "text", "float8", "float8", "float8", "float8"});
  for (const auto& [range, shard, load] : stats.ranges) {
    ranges.add({range.first, range.last, shard, load.bytes, load.rows, load.writes, load.reads});
  }
  ranges.insert(catalog, "ballast.range_stats");
  Columns keys({"text", "int8", "text", "bool", "float8", "float8", "float8", "float8"});
  for (const auto& [key, position, shard, pinned, load] : stats.keys) {
    keys.add({key, position, shard, pinned, load.bytes, load.rows, load.writes, load.reads});
  }
  keys.insert(catalog, "ballast.key_stats");
}

// Joined ranges end where the owner changes, unless that happens too often.
constexpr const char* record_history = R"(
  WITH marked AS (
    SELECT *, ntile(256) OVER by_position AS tile,
           shard IS DISTINCT FROM lag(shard) OVER by_position AS edge
    FROM ballast.range_stats WINDOW by_position AS (ORDER BY first)),
  runs AS (
    SELECT *, CASE WHEN count(*) FILTER (WHERE edge) OVER () <= 256
                   THEN count(*) FILTER (WHERE edge) OVER (ORDER BY first) END AS run
    FROM marked)
  INSERT INTO ballast.range_history
  SELECT min(first), max(last), (array_agg(shard ORDER BY bytes DESC))[1],
         sum(bytes), sum(rows), sum(writes), sum(reads), $1
  FROM runs GROUP BY tile, run)";

constexpr const char* thin_history = R"(
  DELETE FROM ballast.measurement
  WHERE id NOT IN (SELECT id FROM ballast.measurement ORDER BY id DESC LIMIT 120)
    AND id NOT IN (SELECT min(id) FROM ballast.measurement
                   WHERE taken_at > now() - interval '30 days'
                   GROUP BY date_trunc('hour', taken_at)))";

Load load_at(const pg::Row& row, int column) {
  return {row.real(column), row.real(column + 1), row.real(column + 2), row.real(column + 3)};
}

RangeStats range_of(const pg::Row& row) {
  return {{row.integer(0), row.integer(1)}, row.text(2), load_at(row, 3)};
}

// By id, with their shards only.
std::map<std::int64_t, Stats> load_measurements(pg::Connection& catalog,
                                                const std::string& condition) {
  std::map<std::int64_t, Stats> all;
  for (const pg::Row row : catalog.execute(
           fmt::format("SELECT version, extract(epoch FROM clock_timestamp() - taken_at), s.*"
                       " FROM ballast.measurement JOIN ballast.shard_stats s ON measurement = id"
                       " WHERE {} ORDER BY id, place",
                       condition))) {
    Stats& stats = all[row.integer(2)];
    stats.version = row.integer(0);
    stats.age = Seconds(row.real(1));
    stats.shards.push_back({row.text(4), load_at(row, 5), row.real(9), row.real(10), row.real(11),
                            row.boolean(12), row.integer(13), row.integer(14), row.integer(15)});
  }
  return all;
}

}  // namespace

void save_stats(pg::Connection& catalog, const Stats& stats) {
  pg::Transaction transaction(catalog);
  catalog.execute("LOCK ballast.measurement IN EXCLUSIVE MODE");
  const std::int64_t id = catalog
                              .query(
                                  "INSERT INTO ballast.measurement (version) VALUES ($1)"
                                  " RETURNING id",
                                  {stats.version})[0]
                              .integer(0);
  save_shards(catalog, id, stats.shards);
  save_details(catalog, stats);
  catalog.query(record_history, {id});
  catalog.execute(thin_history);
  transaction.commit();
}

std::optional<Stats> load_stats(pg::Connection& catalog) {
  std::optional<pg::Transaction> snapshot;
  if (!catalog.in_transaction()) snapshot.emplace(catalog, "BEGIN ISOLATION LEVEL REPEATABLE READ");
  auto latest = load_measurements(catalog, "id = (SELECT max(id) FROM ballast.measurement)");
  if (latest.empty()) return std::nullopt;
  Stats& stats = latest.begin()->second;
  const std::vector<pg::Result> results = catalog.execute_all(
      "SELECT * FROM ballast.range_stats ORDER BY first;"
      R"(SELECT * FROM ballast.key_stats ORDER BY position, key COLLATE "C")");
  for (const pg::Row row : results[0]) stats.ranges.push_back(range_of(row));
  for (const pg::Row row : results[1]) {
    stats.keys.push_back(
        {row.text(0), row.integer(1), row.text(2), row.boolean(3), load_at(row, 4)});
  }
  return std::move(stats);
}

std::vector<Stats> stats_history(pg::Connection& catalog, Seconds period, bool with_ranges) {
  auto by_id = load_measurements(
      catalog, fmt::format("taken_at > now() - make_interval(secs => {})", period.count()));
  if (with_ranges && !by_id.empty()) {
    for (const pg::Row row :
         catalog.query("SELECT * FROM ballast.range_history WHERE measurement >= $1 ORDER BY first",
                       {by_id.begin()->first})) {
      const auto found = by_id.find(row.integer(7));
      if (found != by_id.end()) found->second.ranges.push_back(range_of(row));
    }
  }
  std::vector<Stats> history;
  history.reserve(by_id.size());
  for (auto& [id, stats] : by_id) history.push_back(std::move(stats));
  return history;
}

}  // namespace ballast::catalog
