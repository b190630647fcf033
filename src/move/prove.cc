#include "move/prove.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "catalog/routers.h"
#include "move/chunker.h"
#include "move/double_read.h"
#include "move/settings.h"
#include "os/fault.h"
#include "os/interrupt.h"

namespace ballast::move {
namespace {

using catalog::ComparedChunk;
using catalog::Digest;
using catalog::Proof;

// The longest that one snapshot serves a table read by pages. Past it, ranges take over.
constexpr Seconds whole_scan_time(600);

std::string digest_sql(const Chunk& chunk) {
  return fmt::format(
      "SELECT rows, (total % {0} + {0}) % {0} FROM (SELECT count(*) AS rows, coalesce(sum({1}), 0) "
      "AS total {2}) sums",
      "18446744073709551616", chunk.stretch.table->row_hash(), chunk.from_where());
}

Digest read_digest(const pg::Result& result) {
  return {result[0].integer(0), std::stoull(result[0].text(1))};
}

// Runs `write` on the catalog, in a transaction that has checked the claim.
template <typename Write>
void under_claim(Job& job, Write write) {
  // A frozen worker must not keep the move's row from its successor.
  pg::Transaction transaction(job.catalog(),
                              "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'");
  job.claim().update({job.move().stage}, "claim = claim");
  write(job.catalog());
  transaction.commit();
}

Proof open_proof(Rounds& rounds, bool afresh) {
  Job& job = rounds.job();
  std::optional<Proof> proof = catalog::latest_proof(job.catalog(), job.move().id);
  if (proof && !afresh && proof->capture == rounds.follower().capture && proof->difference.empty())
    return *proof;
  std::vector<std::string> names;
  for (const MovingTable& table : rounds.tables()) names.push_back(table.name());
  Proof fresh;
  under_claim(job, [&](pg::Connection& catalog) {
    fresh = catalog::start_proof(catalog, job.move().id, rounds.follower().capture, names);
  });
  return fresh;
}

class Prover {
 public:
  Prover(Rounds& rounds, Proof proof)
      : rounds_(rounds),
        job_(rounds.job()),
        proof_(std::move(proof)),
        chunk_bytes_(static_cast<double>(job_.settings().bytes(setting::chunk_size))) {
    // The target has grown since the move described it.
    targets_ = shard::describe_tables(job_.control(Side::target), job_.fleet().tables);
    for (std::size_t index = 0; index < targets_.size(); ++index) {
      total_bytes_ += weight(index);
      if (index < proof_.next_table) done_bytes_ += weight(index);
    }
  }

  void run() {
    while (proof_.next_table < rounds_.tables().size()) {
      const std::size_t end = proof_.next_bound.empty() ? end_of_scannable() : proof_.next_table;
      if (end == proof_.next_table) {
        by_ranges(proof_.next_table);
      } else if (!by_whole_scans(proof_.next_table, end)) {
        too_slow_ = job_.held().empty();
      }
    }
    proof_.complete = true;
    record();
  }

 private:
  [[nodiscard]] double weight(std::size_t index) const {
    return static_cast<double>(rounds_.tables()[index].source().bytes()) + 1;
  }

  // Reading by pages is several times quicker than through an index, but the two sides' pages only
  // add up to the same rows under one snapshot.
  std::size_t end_of_scannable() {
    double room =
        too_slow_ ? 0 : static_cast<double>(job_.settings().bytes(setting::whole_scan_limit));
    std::size_t end = proof_.next_table;
    for (; end < targets_.size(); ++end) {
      const MovingTable& table = rounds_.tables()[end];
      room -= std::max(static_cast<double>(table.source().bytes()),
                       static_cast<double>(targets_[end].bytes()));
      const std::vector<Stretch> walk =
          cheapest_walk(table, job_.control(Side::source), chunk_bytes_);
      if (room < 0 || (!walk.empty() && walk.front().leaf == nullptr)) break;
    }
    return end;
  }

  bool by_whole_scans(std::size_t first, std::size_t end) {
    std::vector<Stretch> source;
    std::vector<Stretch> target;
    double bytes = 0;
    for (std::size_t index = first; index < end; ++index) {
      const MovingTable& table = rounds_.tables()[index];
      for (Stretch& leaf : by_pages(table, table.source())) source.push_back(std::move(leaf));
      for (Stretch& leaf : by_pages(table, targets_[index])) target.push_back(std::move(leaf));
      chunks_.push_back({table.name(), "\"all rows\""});
      bytes += weight(index);
    }
    std::array<Chunker, 2> sides{Chunker(std::move(source), chunk_bytes_),
                                 Chunker(std::move(target), chunk_bytes_)};
    const double total = sides[0].bytes_left() + sides[1].bytes_left() + 1;
    rounds_.run_lanes(
        [&](Lane& lane) {
          const ChunkLimit limit{job_.throttle().chunk_limit().time};
          // The side with more left goes next, so that both end together.
          const std::size_t side =
              sides[1].exhausted() ||
                      (!sides[0].exhausted() && sides[0].bytes_left() >= sides[1].bytes_left())
                  ? 0
                  : 1;
          pg::Connection& shard = lane.on(side == 0 ? Side::source : Side::target);
          const std::optional<Chunk> chunk = sides.at(side).next(shard, limit);
          if (!chunk) return !sides.at(1 - side).exhausted();
          const auto start = Clock::now();
          const Digest digest = read_digest(shard.execute(digest_sql(*chunk)));
          if (side == 1) probe(lane, *chunk);
          pay(sides.at(side), *chunk, start, limit);
          const std::scoped_lock lock(mutex_);
          ComparedChunk& whole = chunks_[index_of(*chunk) - first];
          (side == 0 ? whole.source : whole.target) += digest;
          job_.set_fraction(
              (done_bytes_ +
               bytes * (1 - (sides[0].bytes_left() + sides[1].bytes_left()) / total)) /
              total_bytes_);
          return true;
        },
        whole_scan_time);
    if (!sides[0].exhausted() || !sides[1].exhausted()) {
      chunks_.clear();
      return false;
    }
    proof_.next_table = end;
    done_bytes_ += bytes;
    record();
    return true;
  }

  void by_ranges(std::size_t index) {
    const MovingTable& table = rounds_.tables()[index];
    Stretch stretch = by_identity(table, job_.control(Side::source));
    stretch.start = proof_.next_bound;
    Chunker chunker({stretch}, chunk_bytes_);
    while (!chunker.exhausted()) {
      rounds_.run_lanes([&](Lane& lane) {
        const ChunkLimit limit{job_.throttle().chunk_limit().time};
        const std::optional<Chunk> chunk = chunker.next(lane.source(), limit);
        if (!chunk) return false;
        const auto start = Clock::now();
        const auto [source, target] = lane.ask_both(digest_sql(*chunk), digest_sql(*chunk));
        probe(lane, *chunk);
        pay(chunker, *chunk, start, limit);
        const std::scoped_lock lock(mutex_);
        chunks_.push_back(
            {table.name(), chunk->describe(), read_digest(source), read_digest(target)});
        job_.set_fraction(
            (done_bytes_ + weight(index) * (1 - chunker.bytes_left() / (stretch.bytes + 1))) /
            total_bytes_);
        return chunks_.back().source == chunks_.back().target;
      });
      proof_.next_bound = chunker.bound();
      if (chunker.exhausted()) ++proof_.next_table;
      record();
    }
    done_bytes_ += weight(index);
  }

  [[nodiscard]] std::size_t index_of(const Chunk& chunk) const {
    return chunk.stretch.table - rounds_.tables().data();
  }

  void probe(Lane& lane, const Chunk& chunk) {
    if (!rounds_.constraints().any(index_of(chunk))) return;
    auto found = rounds_.constraints().violation(lane.target(), index_of(chunk),
                                                 *chunk.stretch.table, chunk.from_where());
    const std::scoped_lock lock(mutex_);
    if (found) violation_ = std::move(found);
  }

  void pay(Chunker& chunker, const Chunk& chunk, Clock::time_point start, const ChunkLimit& limit) {
    const Seconds took = Clock::now() - start;
    chunker.finished(chunk, took, limit);
    job_.throttle().spend({0, 0, took});
    os::fault_point("chunk-compared");
  }

  void record() {
    const bool differs =
        std::any_of(chunks_.begin(), chunks_.end(),
                    [](const ComparedChunk& chunk) { return chunk.source != chunk.target; });
    // A table that changed meanwhile explains a difference, and a round then says so instead.
    if (differs) rounds_.run();
    proof_.took += Clock::now() - std::exchange(recorded_at_, Clock::now());
    under_claim(job_, [this](pg::Connection& catalog) {
      catalog::record_proof(catalog, proof_, chunks_);
      if (violation_) catalog::record_failure(catalog, proof_.id, *violation_);
    });
    chunks_.clear();
    if (differs || violation_) {
      throw blocked_by(job_.move().id,
                       catalog::latest_proof(job_.catalog(), job_.move().id).value_or(proof_));
    }
  }

  Rounds& rounds_;
  Job& job_;
  Proof proof_;
  double chunk_bytes_;
  std::vector<shard::Table> targets_;
  double total_bytes_ = 1;
  double done_bytes_ = 0;
  bool too_slow_ = false;
  Clock::time_point recorded_at_ = Clock::now();
  std::mutex mutex_;  // Guards what follows.
  std::vector<ComparedChunk> chunks_;
  std::optional<std::string> violation_;
};

bool any_live_router(Job& job) {
  const auto routers = catalog::load_routers(job.catalog());
  return std::any_of(routers.begin(), routers.end(),
                     [](const auto& router) { return router.leased && router.live; });
}

}  // namespace

void prove(Rounds& rounds, bool afresh) {
  Prover(rounds, open_proof(rounds, afresh)).run();
  os::fault_point("proved");
}

void double_read_before_cutover(Rounds& rounds) {
  constexpr int sampled_rows = 1000;
  Job& job = rounds.job();
  const auto end = after(any_live_router(job) ? job.settings().duration(setting::double_read_window)
                                              : Seconds(0));
  const int rows_per_table =
      std::max(10, sampled_rows / static_cast<int>(rounds.tables().size() + 1));
  DoubleReads reads;
  for (bool first = true; !reads.mismatch; first = false) {
    const std::vector<std::string> keys =
        catalog::take_sampled_keys(job.catalog(), job.move().id, sampled_rows);
    rounds.run([&](Lane& lane) {
      for (const MovingTable& table : rounds.tables()) {
        if (first) reads += double_read_sample(lane, table, rows_per_table);
        reads += double_read_keys(lane, table, keys);
      }
    });
    if (Clock::now() >= end) break;
    job.set_waiting("double reads of the keys that routers see");
    os::sleep_for(std::min<Seconds>(Seconds(0.25), end - Clock::now()));
  }
  job.set_waiting("");
  Proof proof = open_proof(rounds, false);
  proof.double_reads += reads.count;
  under_claim(job,
              [&proof](pg::Connection& catalog) { catalog::record_proof(catalog, proof, {}); });
  if (reads.mismatch) fail_proof(rounds, *reads.mismatch);
}

void fail_proof(Rounds& rounds, const std::string& difference) {
  rounds.run();  // Fails first if a table changed, which would explain it.
  Proof proof = open_proof(rounds, false);
  proof.difference = difference;
  under_claim(rounds.job(), [&](pg::Connection& catalog) {
    catalog::record_failure(catalog, proof.id, difference);
  });
  throw blocked_by(rounds.job().move().id, proof);
}

Error blocked_by(std::int64_t move, const Proof& proof) {
  return {
      ErrorKind::mismatch, proof.difference,
      fmt::format("Move {} cannot switch. The source still owns the rows, and nothing is lost.",
                  move),
      fmt::format(
          R"(Find out what changed the target. Then run "ballast verify {0} --repair", or "ballast abort {0}".)",
          move)};
}

}  // namespace ballast::move
