#include "move/prove.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <ranges>

#include "catalog/routers.h"
#include "move/chunker.h"
#include "move/compare.h"
#include "move/double_read.h"
#include "move/page_scan.h"
#include "move/scan_choice.h"
#include "move/settings.h"
#include "move/verdict.h"
#include "os/fault.h"
#include "os/interrupt.h"

namespace ballast::move {
namespace {

using catalog::ComparedChunk;
using catalog::Digest;
using catalog::Proof;

// One leg's pass, and what is still to be recorded of it.
struct Pass {
  Leg* leg = nullptr;
  Proof proof;
  std::vector<ComparedChunk> chunks;
  std::optional<std::string> violation;
  Chunk last_range;  // What the last of `chunks` covers, if that is a range.

  // Equal neighbours share a record until it is `worth_a_record`, since a throttle makes many.
  void add_range(const Chunk& range, Digest source, Digest target, double worth_a_record) {
    if (source != target || chunks.empty() || chunks.back().source != chunks.back().target ||
        last_range.end.empty() || last_range.end != range.stretch.start ||
        last_range.bytes >= worth_a_record) {
      chunks.push_back({range.stretch.table->name()});
      last_range = {range.stretch};
    }
    last_range.end = range.end;
    last_range.bytes += range.bytes;
    chunks.back().chunk = last_range.describe();
    chunks.back().source += source;
    chunks.back().target += target;
  }

  [[nodiscard]] bool differs() const {
    return violation || std::ranges::any_of(chunks, [](const ComparedChunk& chunk) {
             return chunk.source != chunk.target;
           });
  }
};

Legs legs_of(const std::vector<Pass>& passes) {
  return passes | std::views::transform(&Pass::leg) | std::ranges::to<std::vector>();
}

class Prover {
 public:
  Prover(Rounds& rounds, std::vector<Pass> passes)
      : rounds_(rounds),
        job_(rounds.job()),
        passes_(std::move(passes)),
        legs_(legs_of(passes_)),
        tables_(shared_tables(legs_)),
        next_table_(passes_.front().proof.next_table),
        next_bound_(passes_.front().proof.next_bound) {
    for (std::size_t index = 0; index < tables_.size(); ++index) {
      total_bytes_ += weight(index);
      if (index < next_table_) done_bytes_ += weight(index);
    }
  }

  void run() {
    while (next_table_ < tables_.size()) {
      // A table that ranges have begun on is finished by ranges.
      const bool begun = !next_bound_.empty();
      const std::vector<std::size_t> unread = next_unread();
      const auto fitting = begun || rounds_.leaves_outdated()
                               ? std::span<const std::size_t>()
                               : fitting_one_scan(unread, tables_, job_);
      if (!begun && unread.empty()) {
        take_compared();
      } else if (fitting.empty()) {
        by_ranges(next_table_);
      } else {
        by_pages(fitting);
      }
    }
    for (Pass& pass : passes_) pass.proof.complete = true;
    record();
  }

 private:
  [[nodiscard]] double weight(std::size_t index) const {
    return static_cast<double>(tables_[index].source().bytes()) + 1;
  }

  [[nodiscard]] bool compared_already(std::size_t index) const {
    return std::ranges::all_of(legs_,
                               [index](const Leg* leg) { return leg->compared.contains(index); });
  }

  [[nodiscard]] std::vector<std::size_t> next_unread() const {
    std::vector<std::size_t> unread;
    for (std::size_t index = next_table_; index < tables_.size() && !compared_already(index);
         ++index)
      unread.push_back(index);
    return unread;
  }

  // Reconciling has read these tables in the very way that a proof would.
  void take_compared() {
    for (; next_table_ < tables_.size() && compared_already(next_table_); ++next_table_) {
      for (Pass& pass : passes_) {
        pass.chunks.push_back(pass.leg->compared.at(next_table_));
        pass.proof.took += std::exchange(pass.leg->compared_in, {});
      }
      done_bytes_ += weight(next_table_);
    }
    record();
  }

  void by_pages(std::span<const std::size_t> tables) {
    double bytes = 0;
    for (const std::size_t index : tables) bytes += weight(index);
    Tally tally(legs_, tables);
    PageScan scan(rounds_, tally, tables_, tables);
    scan.begin_on_source();
    scan.begin_on_targets();
    while (!scan.exhausted()) {
      scan.run_lanes([&](Lane& lane) {
        const std::optional<PageScan::Piece> piece = scan.next(lane);
        if (!piece) return false;
        scan.read(lane, *piece);
        if (piece->leg) probe(lane, passes_[*piece->leg], piece->table, piece->chunk);
        scan.finish(*piece);
        report(bytes * scan.fraction());
        return true;
      });
    }
    job_.setbacks().scans_cut_short = 0;
    for (const auto [place, pass] : std::views::enumerate(passes_))
      pass.chunks.assign_range(tally.digests(place) | std::views::values);
    next_table_ += tables.size();
    done_bytes_ += bytes;
    record();
  }

  void by_ranges(std::size_t index) {
    Stretch stretch = by_identity(tables_[index], job_.control(Side::source));
    stretch.start = next_bound_;
    Chunker chunker({stretch}, job_.chunk_bytes());
    while (!chunker.exhausted()) {
      rounds_.run_lanes([&](Lane& lane) {
        const ChunkLimit limit = job_.throttle().chunk_limit().uncapped();
        const std::optional<Chunk> chunk = chunker.next(lane.source(), limit);
        if (!chunk) return false;
        const bool same = compare_range(lane, index, *chunk);
        pay_for_comparing(job_.throttle(), chunker, *chunk);
        report(weight(index) * (1 - chunker.bytes_left() / (stretch.bytes + 1)));
        return same;
      });
      next_bound_ = chunker.bound();
      if (chunker.exhausted()) ++next_table_;
      record();
    }
    done_bytes_ += weight(index);
  }

  bool compare_range(Lane& lane, std::size_t index, const Chunk& chunk) {
    const auto part_of = [&](const Leg& leg) {
      Chunk part = chunk;
      part.stretch.table = &leg.tables[index];
      return part;
    };
    lane.source().send(source_digest_sql(legs_, index, chunk.from_where()));
    const std::vector<pg::Result> targets = on_targets(lane, legs_, [&](const Leg& leg) {
      return digest_sql(leg.tables[index], part_of(leg).from_where(Side::target));
    });
    const std::vector<Digest> sources =
        read_digests(lane.source().receive().back(), passes_.size());
    bool same = true;
    for (std::size_t place = 0; place < passes_.size(); ++place) {
      probe(lane, passes_[place], index, part_of(*legs_[place]));
      const Digest target = read_digests(targets[place]).front();
      same = same && sources[place] == target;
      const std::scoped_lock lock(mutex_);
      passes_[place].add_range(chunk, sources[place], target, job_.chunk_bytes() / 16);
    }
    return same;
  }

  void probe(Lane& lane, Pass& pass, std::size_t index, const Chunk& chunk) {
    const Leg& leg = *pass.leg;
    if (!leg.constraints.any(index)) return;
    auto found = leg.constraints.violation(lane.target(leg.job), index, leg.tables[index],
                                           chunk.from_where(Side::target));
    const std::scoped_lock lock(mutex_);
    if (found) pass.violation = std::move(found);
  }

  void report(double more_bytes) {
    for (const Leg* const leg : legs_)
      leg->job.set_fraction((done_bytes_ + more_bytes) / total_bytes_);
  }

  void record() {
    const auto differing = std::ranges::find_if(passes_, &Pass::differs);
    // A table that changed meanwhile explains a difference, and a round then says so instead.
    if (differing != passes_.end()) rounds_.run();
    const Seconds took = Clock::now() - std::exchange(recorded_at_, Clock::now());
    for (Pass& pass : passes_) {
      pass.proof.next_table = next_table_;
      pass.proof.next_bound = next_bound_;
      pass.proof.took += took;
      under_claim(pass.leg->job, [&pass](pg::Connection& catalog) {
        catalog::record_proof(catalog, pass.proof, std::exchange(pass.chunks, {}));
        if (pass.violation) catalog::record_failure(catalog, pass.proof.id, *pass.violation);
      });
    }
    if (differing == passes_.end()) return;
    const std::int64_t move = differing->leg->job.move().id;
    throw blocked_by(move, catalog::latest_proof(job_.catalog(), move).value_or(differing->proof));
  }

  Rounds& rounds_;
  Job& job_;
  std::vector<Pass> passes_;
  Legs legs_;
  std::vector<MovingTable> tables_;
  std::size_t next_table_;
  Bound next_bound_;
  double total_bytes_ = 1;
  double done_bytes_ = 0;
  Clock::time_point recorded_at_ = Clock::now();
  std::mutex mutex_;  // Guards the passes' chunks and violations.
};

bool any_live_router(Job& job) {
  const auto routers = catalog::load_routers(job.catalog());
  return std::ranges::any_of(routers,
                             [](const auto& router) { return router.leased && router.live; });
}

DoubleReads double_read_once(Lane& lane, const Leg& leg, bool with_sample) {
  constexpr int sampled_rows = 1000;
  const int rows_per_table = std::max(10, sampled_rows / static_cast<int>(leg.tables.size() + 1));
  const std::vector<std::string> keys =
      catalog::take_sampled_keys(leg.job.catalog(), leg.job.move().id, sampled_rows);
  DoubleReads reads;
  for (const MovingTable& table : leg.tables) {
    if (with_sample) reads += double_read_sample(lane, leg.job, table, rows_per_table);
    reads += double_read_keys(lane, leg.job, table, keys);
  }
  return reads;
}

}  // namespace

void prove(Rounds& rounds, const Legs& legs, bool afresh) {
  // A range means the same only on targets that order rows alike.
  std::map<std::tuple<std::size_t, Bound, std::string>, std::vector<Pass>> groups;
  for (Leg* const leg : legs) {
    const Proof proof = open_proof(*leg, afresh);
    groups[{proof.next_table, proof.next_bound, leg->follower.identities}].push_back({leg, proof});
  }
  for (auto& [place, passes] : groups) Prover(rounds, std::move(passes)).run();
  os::fault_point("proved");
}

void double_read_before_cutover(Rounds& rounds, const Legs& legs) {
  Job& job = legs.front()->job;
  const auto end = after(any_live_router(job) ? job.settings().duration(setting::double_read_window)
                                              : Seconds(0));
  std::vector<DoubleReads> reads(legs.size());
  for (bool first = true;; first = false) {
    rounds.run([&](Lane& lane) {
      for (std::size_t place = 0; place < legs.size(); ++place)
        reads[place] += double_read_once(lane, *legs[place], first);
    });
    if (Clock::now() >= end ||
        std::ranges::any_of(reads, [](const auto& some) { return some.mismatch.has_value(); }))
      break;
    job.set_waiting("double reads of the keys that routers see");
    os::sleep_for(std::min<Seconds>(Seconds(0.25), end - Clock::now()));
  }
  job.set_waiting("");
  for (std::size_t place = 0; place < legs.size(); ++place) {
    Proof proof = open_proof(*legs[place], false);
    proof.double_reads += reads[place].count;
    under_claim(legs[place]->job,
                [&proof](pg::Connection& catalog) { catalog::record_proof(catalog, proof, {}); });
    if (const auto& mismatch = reads[place].mismatch) fail_proof(rounds, *legs[place], *mismatch);
  }
}

}  // namespace ballast::move
