#include "catalog/heat.h"

#include <fmt/core.h>

#include <charconv>

#include "core/sql_text.h"
#include "core/text.h"

namespace ballast::catalog {
namespace {

using Texts = std::vector<std::string>;

// The reads and writes of one group of arrays.
struct Counts {
  Texts reads;
  Texts writes;

  void add(load::Requests requests) {
    reads.push_back(fmt::format("{:.3f}", requests.reads));
    writes.push_back(fmt::format("{:.3f}", requests.writes));
  }
  [[nodiscard]] load::Requests at(std::size_t index) const {
    return {parse_real(reads.at(index)).value_or(0), parse_real(writes.at(index)).value_or(0)};
  }
};

std::string to_bytea(std::string_view bytes) {
  std::string text = "\\x";
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::string from_bytea(std::string_view text) {
  std::string bytes;
  for (std::size_t at = 2; at + 2 <= text.size(); at += 2) {
    unsigned char byte = 0;
    std::from_chars(&text[at], &text[at + 1] + 1, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

load::Heat read_heat(const pg::Row& row) {
  load::Heat heat{.seconds = row.real(2), .rising = row.real(3)};
  const Texts key_positions = row.array(5);
  const Counts keys{row.array(6), row.array(7)};
  for (const std::string& key : row.array(4)) {
    const std::size_t index = heat.keys.size();
    heat.keys.push_back(
        {from_bytea(key), parse_integer(key_positions.at(index)).value_or(0), keys.at(index)});
  }
  const Counts points{row.array(9), row.array(10)};
  for (const std::string& position : row.array(8)) {
    heat.points.push_back({parse_integer(position).value_or(0), points.at(heat.points.size())});
  }
  const Counts shards{row.array(12), row.array(13)};
  for (const std::string& name : row.array(11)) {
    heat.shards.emplace(name, shards.at(heat.shards.size()));
  }
  return heat;
}

}  // namespace

StoredHeat load_heat(pg::Connection& catalog) {
  // A router reports every few seconds, so its heat only starts to age when it is overdue.
  const pg::Result reports = catalog.execute(R"(
    SELECT reporter = '', greatest(0, extract(epoch FROM clock_timestamp() - reported_at) - 10),
           seconds, rising, keys, key_positions, key_reads, key_writes,
           positions, position_reads, position_writes, shards, shard_reads, shard_writes
    FROM ballast.heat
    WHERE reported_at > now() - CASE reporter WHEN '' THEN interval '1h' ELSE interval '10min' END
    ORDER BY reporter DESC)");
  StoredHeat heat;
  for (const pg::Row& row : reports) {
    if (!row.boolean(0)) {
      merge(heat, read_heat(row), Seconds(row.real(1)));
    } else if (heat.total() < 1) {
      heat = {read_heat(row), true};
    }
  }
  return heat;
}

void save_heat(pg::Connection& catalog, const std::string& reporter, const load::Heat& heat) {
  Texts keys;
  Texts key_positions;
  Counts key_counts;
  for (const load::KeyHeat& key : heat.keys) {
    keys.push_back(to_bytea(key.key));
    key_positions.push_back(std::to_string(key.position));
    key_counts.add(key.requests);
  }
  Texts positions;
  Counts position_counts;
  for (const load::PositionHeat& point : heat.points) {
    positions.push_back(std::to_string(point.position));
    position_counts.add(point.requests);
  }
  Texts shards;
  Counts shard_counts;
  for (const auto& [name, requests] : heat.shards) {
    shards.push_back(name);
    shard_counts.add(requests);
  }
  catalog.query(
      R"(WITH old AS (DELETE FROM ballast.heat
                      WHERE reporter <> $1 AND reported_at < now() - interval '1h')
         INSERT INTO ballast.heat AS h
         VALUES ($1, DEFAULT, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
         ON CONFLICT (reporter) DO UPDATE
         SET (reported_at, seconds, rising, keys, key_positions, key_reads, key_writes, positions,
              position_reads, position_writes, shards, shard_reads, shard_writes)
           = (DEFAULT, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13))",
      {reporter, heat.seconds, heat.rising, sql::array(keys), sql::array(key_positions),
       sql::array(key_counts.reads), sql::array(key_counts.writes), sql::array(positions),
       sql::array(position_counts.reads), sql::array(position_counts.writes), sql::array(shards),
       sql::array(shard_counts.reads), sql::array(shard_counts.writes)});
}

void save_sampled_heat(pg::Connection& catalog, const load::Heat& heat) {
  save_heat(catalog, "", heat);
}

void save_traffic(pg::Connection& catalog, const std::string& reporter, Seconds length,
                  const Intervals& shards) {
  Texts rows;
  for (const auto& [name, interval] : shards) {
    rows.push_back(fmt::format("({}, DEFAULT, {}, {}, {}, {}, {}, {})", sql::literal(reporter),
                               sql::literal(name), length.count(), interval.latency.count(),
                               interval.bytes, interval.latency.quantile_ms(0.5),
                               interval.latency.quantile_ms(0.99)));
  }
  if (rows.empty()) return;
  catalog.execute(
      "DELETE FROM ballast.traffic WHERE reported_at < now() - interval '10min';"
      "INSERT INTO ballast.traffic VALUES " +
      join(rows, ","));
}

std::map<std::string, Traffic> load_traffic(pg::Connection& catalog) {
  std::map<std::string, Traffic> shards;
  for (const pg::Row& row : catalog.ask_again(R"(
         SELECT shard, sum(requests / seconds), sum(bytes / seconds),
                sum(p50_ms * requests) / sum(requests), sum(p99_ms * requests) / sum(requests)
         FROM (SELECT DISTINCT ON (reporter, shard) * FROM ballast.traffic
               WHERE reported_at > now() - interval '12s'
               ORDER BY reporter, shard, reported_at DESC) latest
         GROUP BY shard)")) {
    shards[row.text(0)] = {row.real(1), row.real(2), row.real(3), row.real(4)};
  }
  return shards;
}

double usual_p99_ms(pg::Connection& catalog, const std::string& shard) {
  return catalog
      .query(
          "SELECT percentile_cont(0.75) WITHIN GROUP (ORDER BY p99_ms) FROM ballast.traffic"
          " WHERE shard = $1 AND requests >= 100 AND reported_at > now() - interval '10min'",
          {shard})[0]
      .real(0);
}

}  // namespace ballast::catalog
