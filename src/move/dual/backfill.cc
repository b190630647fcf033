#include "move/dual/backfill.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "core/sql_text.h"
#include "core/text.h"
#include "move/chunker.h"
#include "move/compare.h"
#include "move/verdict.h"
#include "os/fault.h"
#include "os/interrupt.h"

namespace ballast::move {
namespace {

// In the record of what is copied, a leaf that no table has: the backfill has begun.
constexpr std::int64_t begun = 1;
constexpr int most_looks = 40;
constexpr Seconds between_looks(0.02);  // For second writes that are on their way.

pg::Volume upsert(Lane& lane, Job& job, const MovingTable& table, const std::string& from_where,
                  bool overwrite) {
  const std::string columns = column_list(table.stored(), "");
  const std::string version = sql::identifier(job.move().details);
  // An identity column may refuse even its own value.
  std::vector<shard::Column> others = table.stored();
  std::erase_if(others, [&table](const shard::Column& column) {
    return std::ranges::contains(table.identity(), column);
  });
  pg::Connection& target = lane.target(job);
  const pg::Volume volume = pg::pipe_copy(
      lane.source(), table.copy_out(from_where), target,
      fmt::format("{} CREATE TEMP TABLE arriving ON COMMIT DROP AS SELECT {} {} LIMIT 0; {}",
                  job.begin_changes(Side::target), columns, table.from(Side::target),
                  table.copy_into("arriving")));
  // A row outside the slice is left as it is (I3), and the proof then names its twin.
  target.execute(fmt::format(
      "SET LOCAL search_path TO DEFAULT; INSERT INTO {0} AS t ({1}) OVERRIDING SYSTEM VALUE"
      " SELECT * FROM pg_temp.arriving ON CONFLICT ({2}) DO UPDATE SET ({3}) = ROW({4})"
      " WHERE {5} AND ({6} OR t.{7} < excluded.{7}); COMMIT",
      table.target().name.sql(), columns, column_list(table.identity(), ""),
      column_list(others, ""), column_list(others, "excluded."), table.in_slice(), overwrite,
      version));
  return volume;
}

// Calls `work` for each chunk of the table from `start` on, and `checkpoint` with each bound that
// all chunks before it have reached. An empty one is the end.
void walk(Leg& leg, std::size_t index, const Bound& start,
          const std::function<pg::Volume(Lane&, const Chunk&)>& work,
          const std::function<void(const Bound&)>& checkpoint) {
  Job& job = leg.job;
  Stretch stretch = by_identity(leg.tables[index], job.control(Side::source));
  stretch.start = start;
  Chunker chunker({stretch}, job.chunk_bytes(), rows_per_comparison);
  Lanes lanes(job);
  while (!chunker.exhausted()) {
    job.wait_while_held();
    lanes.run("", Seconds(2), [&](Lane& lane) {
      const ChunkLimit limit = job.throttle().chunk_limit();
      const std::optional<Chunk> chunk = chunker.next(lane.source(), limit);
      if (!chunk) return false;
      const pg::Volume volume = work(lane, *chunk);
      const Seconds took = chunk->age();
      chunker.finished(*chunk, took);
      job.throttle().spend({volume.rows, volume.bytes, took, true});
      job.set_fraction(
          (static_cast<double>(index + 1) - chunker.bytes_left() / (stretch.bytes + 1)) /
          static_cast<double>(leg.tables.size()));
      return true;
    });
    // An empty bound must mean the end, and not that the move was held before its first chunk.
    if (chunker.exhausted() || !chunker.bound().empty()) checkpoint(chunker.bound());
  }
}

// Compares one chunk, and looks again at the rows that differ until none does.
class Comparison {
 public:
  Comparison(Lane& lane, Job& job, const MovingTable& table, bool overwrite)
      : lane_(lane), job_(job), table_(table), overwrite_(overwrite) {}

  // Gives a row that stayed different, if any.
  std::optional<std::string> run(const Chunk& chunk) {
    IdentitySet differing = look(chunk.from_where(), chunk.from_where(Side::target));
    for (int looks = 1; differing.settle() > 0; ++looks) {
      if (looks == most_looks) return describe(differing);
      os::sleep_for(between_looks);
      job_.check();
      IdentitySet still;
      differing.each_batch([&](const Batch& batch) {
        const std::string rows = " WHERE " + table_.among(batch);
        if (looks % 2 == 0) mend(rows);
        still.add(look(table_.from() + rows, table_.from(Side::target) + rows));
      });
      differing = std::move(still);
    }
    return std::nullopt;
  }

  catalog::Digest equal;
  pg::Volume mended;

 private:
  IdentitySet look(const std::string& on_source, const std::string& on_target) {
    IdentitySet differing;
    equal += compare_rows(table_, {lane_.source(), "BEGIN;", on_source},
                          {lane_.target(job_), "BEGIN;", on_target},
                          [&differing](const IdentitySet& rows) { differing.add(rows); })
                 .shared;
    lane_.ask_both(job_, "COMMIT", "COMMIT");
    return differing;
  }

  // The owner is written first. So a row that the target had, and that the source lacks afterwards,
  // has been deleted. One that the application has put back meanwhile has another xmin.
  void mend(const std::string& rows) {
    const std::string identity = fmt::format("ROW({})::text", column_list(table_.identity()));
    const pg::Result on_target = lane_.target(job_).execute(
        fmt::format("SELECT {}, xmin {} {}", identity, table_.from(Side::target), rows));
    const KeySet on_source =
        to_key_set(lane_.source()
                       .execute(fmt::format("SELECT {} {} {}", identity, table_.from(), rows))
                       .column(0));
    std::vector<std::string> dead;
    for (const pg::Row row : on_target) {
      if (!on_source.contains(row.view(0))) dead.push_back(row.text(0) + row.text(1));
    }
    lane_.target(job_).execute(fmt::format(
        "{} DELETE {} {} AND {} || xmin::text = ANY ({}); COMMIT", job_.begin_changes(Side::target),
        table_.from(Side::target), rows, identity, sql::literal(sql::array(dead))));
    mended += {std::ssize(dead), 0};
    mended += upsert(lane_, job_, table_, table_.from() + rows, overwrite_);
  }

  [[nodiscard]] std::string describe(const IdentitySet& rows) const {
    std::vector<std::string> first;
    rows.each_batch([&first](const Batch& batch) {
      for (std::size_t column = first.size(); column < batch.size(); ++column)
        first.push_back(sql::parse_array(batch[column]).front());
    });
    return fmt::format(
        R"(table "{}" stays different at ({}) = ({}), and column "{}" does not show )"
        "the target's row to be the older",
        table_.name(), column_list(table_.identity(), ""), join(first, ", "), job_.move().details);
  }

  Lane& lane_;
  Job& job_;
  const MovingTable& table_;
  bool overwrite_;
};

}  // namespace

void backfill(Leg& leg) {
  std::mutex mutex;
  for (std::size_t index = 0; index < leg.tables.size(); ++index) {
    const MovingTable& table = leg.tables[index];
    auto& bounds = leg.follower.copied[index].bounds;
    if (leg.follower.copied[index].complete(table)) continue;
    const TableName& name = table.source().name;
    // A move with this record is no longer undone just because it could not begin.
    if (bounds.empty()) leg.save(save_copied_sql(leg.job.move().id, name, begun, {"0"}, {}));
    pg::Volume unrecorded;
    walk(
        leg, index, bounds.contains(0) ? bounds[0] : Bound{},
        [&](Lane& lane, const Chunk& chunk) {
          const pg::Volume volume = upsert(lane, leg.job, table, chunk.from_where(), false);
          os::fault_point("chunk-committed");
          const std::scoped_lock lock(mutex);
          unrecorded += volume;
          leg.follower.volume += volume;
          leg.report_volume();
          return volume;
        },
        [&](const Bound& bound) {
          leg.save(save_copied_sql(leg.job.move().id, name, 0, bounds[0] = bound,
                                   std::exchange(unrecorded, {})));
        });
  }
}

void prove_while_written(Leg& leg, catalog::Proof proof, bool overwrite) {
  std::mutex mutex;
  std::vector<catalog::ComparedChunk> chunks;
  std::optional<std::string> difference;
  const auto record = [&] {
    under_claim(leg.job, [&](pg::Connection& catalog) {
      if (difference) return catalog::record_failure(catalog, proof.id, *difference);
      catalog::record_proof(catalog, proof, std::exchange(chunks, {}));
    });
    proof.difference = difference.value_or("");
    if (difference) throw blocked_by(leg.job.move().id, proof);
  };
  while (proof.next_table < leg.tables.size()) {
    const std::size_t index = proof.next_table;
    const MovingTable& table = leg.tables[index];
    walk(
        leg, index, proof.next_bound,
        [&](Lane& lane, const Chunk& chunk) {
          Comparison comparison(lane, leg.job, table, overwrite);
          std::optional<std::string> found = comparison.run(chunk);
          if (!found)
            found = leg.constraints.violation(lane.target(leg.job), index, table,
                                              chunk.from_where(Side::target));
          os::fault_point("chunk-compared");
          const std::scoped_lock lock(mutex);
          if (found) difference = std::move(found);
          chunks.push_back({table.name(), chunk.describe(), comparison.equal, comparison.equal});
          leg.follower.rows_repaired += comparison.mended.rows;
          leg.report_volume();
          return comparison.mended;
        },
        [&](const Bound& bound) {
          proof.next_bound = bound;
          if (bound.empty()) ++proof.next_table;
          record();
        });
  }
  leg.save();
  proof.complete = true;
  record();
  os::fault_point("proved");
}

}  // namespace ballast::move
