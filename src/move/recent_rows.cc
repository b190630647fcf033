#include "move/recent_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "core/sql_text.h"
#include "core/text.h"
#include "move/compare.h"
#include "move/repair.h"
#include "move/rounds.h"
#include "move/row_sample.h"
#include "os/fault.h"
#include "shard/transfer.h"

namespace ballast::move {
namespace {

constexpr double most_rows_per_part = 1000;
constexpr std::int64_t worth_sampling = 8 << 20;
constexpr int rows_sampled_for_deletes = 500;

std::ptrdiff_t rows_per_part_of(const MovingTable& table, Job& job) {
  const ChunkLimit limit = job.throttle().chunk_limit();
  const double bytes = limit.bytes > 0 ? static_cast<double>(limit.bytes) : job.chunk_bytes();
  const double rows = limit.rows > 0 ? static_cast<double>(limit.rows) : most_rows_per_part;
  return static_cast<std::ptrdiff_t>(
      std::clamp(std::min(rows, bytes / row_bytes_of(table)), 1.0, most_rows_per_part));
}

// An aggregate that lists those of some rows, each as the text of an array.
std::string identities_sql(const MovingTable& table, const std::string& condition) {
  std::vector<std::string> texts;
  for (const shard::Column& column : table.identity())
    texts.push_back(fmt::format("format('%s', {})", column_list({column})));
  return fmt::format("array_agg(ARRAY[{}]::text) FILTER (WHERE {})", join(texts, ", "), condition);
}

}  // namespace

bool starts_from_old_copy(const Leg& leg) {
  const catalog::Move& move = leg.job.move();
  return move.undoes && move.kind == catalog::Kind::slice && leg.follower.volume.rows == 0 &&
         leg.follower.rows_repaired == 0 && leg.all_copied() &&
         !catalog::latest_proof(leg.job.catalog(), move.id);
}

bool shows_deletes(const MovingTable& table, Job& job) {
  if (table.target().bytes() < worth_sampling) return false;
  IdentitySet sample;
  add_identities(
      job.control(Side::target)
          .execute(fmt::format("SELECT {} {} LIMIT {}", column_list(table.identity()),
                               sampled_pages(table, Side::target), rows_sampled_for_deletes)),
      sample);
  auto missing = static_cast<std::int64_t>(sample.settle());
  sample.each_batch([&](const Batch& batch) {
    missing -= job.control(Side::source)
                   .execute(fmt::format("{} SELECT count(*) {} WHERE {}", prefer_index_sql,
                                        table.from(), table.among(batch)))[0]
                   .integer(0);
  });
  return missing > 0;
}

std::string recent_rows_sql(Job& job) {
  const pg::Result next =
      job.control(Side::source).execute("SELECT pg_snapshot_xmax(pg_current_snapshot())::xid");
  return fmt::format("{} AND age(t.xmin) > age(xid '{}')",
                     shard::written_since_switch_sql(job.move().undoes.value_or(0)),
                     next[0].view(0));
}

SearchedChunk search_chunk(Lane& lane, const Leg& leg, std::size_t table, const Chunk& chunk,
                           const std::string& recent) {
  const pg::Result read = lane.source().execute(
      digest_sql(leg.tables[table], chunk.from_where(), identities_sql(leg.tables[table], recent)));
  SearchedChunk searched{read_digests(read).front()};
  const std::vector<std::string> identities = read[0].array(3);
  for (const auto some :
       identities | std::views::chunk(rows_per_part_of(leg.tables[table], leg.job))) {
    RecentRows& part = searched.recent.emplace_back(table);
    for (const std::string& identity : some) {
      const std::vector<std::string> values = sql::parse_array(identity);
      part.rows.add(std::vector<std::string_view>(std::from_range, values));
    }
  }
  return searched;
}

pg::Volume copy_again(Lane& lane, Leg& leg, RecentRows recent, std::mutex& mutex) {
  recent.rows.settle();
  lane.ask_both(leg.job, begin_repair_on_source_sql, leg.job.begin_changes(Side::target));
  const pg::Volume copied = replace_rows(lane, leg, recent.table, recent.rows);
  end_repair(lane, leg.job, count_repairs_sql(leg.job.move().id, copied.rows));
  os::fault_point("recent-copied");
  const std::scoped_lock lock(mutex);
  leg.follower.rows_repaired += copied.rows;
  leg.report_volume();
  return copied;
}

}  // namespace ballast::move
