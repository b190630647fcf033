#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "move/chunker.h"
#include "move/rounds.h"
#include "move/tally.h"

namespace ballast::move {

// Reads whole tables into a tally, in the order of their pages, over any number of rounds. Unlike
// key order, that reads each page once. On the source it takes only what is copied so far.
//
// Rows move between pages meanwhile, and differently on each shard. So after each round, a shard's
// tally is that of its current rows on the pages read so far: the round's changed rows there are
// taken out as they were, and put in as they are. For that, the source's snapshot stays open until
// the next round has been applied. Nothing of this can be stored, so a scan lasts for one attempt.
class PageScan : Witness {
 public:
  // A chunk of a leg's target, or else of the source.
  struct Piece {
    std::optional<std::size_t> leg;
    std::size_t table = 0;
    Chunk chunk;
  };

  // Rounds must be following those tables. `shared` are the shared_tables() of the tally's legs.
  PageScan(Rounds& rounds, Tally& tally, const std::vector<MovingTable>& shared,
           std::span<const std::size_t> tables);
  ~PageScan() override { rounds_.set_witness(nullptr); }
  PageScan(const PageScan&) = delete;
  PageScan& operator=(const PageScan&) = delete;

  // Each is called once, between rounds. Until then, anything may change that side's rows.
  void begin_on_source(double most_rows_per_chunk = HUGE_VAL);
  void begin_on_targets();
  // The tally stays current after the last page, until the scan is destroyed.
  void outlast_pages() { outlasts_pages_ = true; }

  // As Rounds::run_lanes(). A step must finish the piece that it takes. The scan counts as cut
  // short until its owner says otherwise.
  void run_lanes(const Lanes::Step& step);
  std::optional<Piece> next(Lane& lane);
  // Counts it, and gives those of its rows that meet the condition `sought`, if there is one.
  IdentitySet read(Lane& lane, const Piece& piece, const std::string& sought = {});
  // Pays the throttle for the piece.
  void finish(const Piece& piece);

  // Both are about the sides that have begun.
  [[nodiscard]] bool exhausted() const;
  [[nodiscard]] double fraction() const;

 private:
  struct Reader {
    Reader(std::optional<std::size_t> of_leg, std::vector<Stretch> pages, double most_bytes,
           double most_rows)
        : leg(of_leg), chunker(std::move(pages), most_bytes, most_rows) {}

    std::optional<std::size_t> leg;
    Chunker chunker;
    std::set<std::size_t> begun;  // The tables of which it has read something.
  };

  void round_opened() override;
  void round_applied(Lane& lane, Changes& changes) override;
  void round_ending(const std::string& join_snapshot) override;
  void correct(const Reader& reader, Lane& lane, std::size_t table, const IdentitySet& rows);
  [[nodiscard]] const std::vector<MovingTable>& tables_of(std::optional<std::size_t> leg) const;
  pg::Connection& session(Lane& lane, std::optional<std::size_t> leg) const;
  [[nodiscard]] Tally::Rows copied_rows(std::optional<std::size_t> leg, std::size_t table,
                                        const std::string& from_where) const;
  [[nodiscard]] double bytes_left() const;

  Rounds& rounds_;
  Job& job_;
  Tally& tally_;
  const Legs& legs_;
  const std::vector<MovingTable>& shared_;
  std::span<const std::size_t> tables_;
  std::deque<shard::Table> described_;  // The targets' tables, which their chunks point into.
  std::deque<Reader> readers_;
  double total_bytes_ = 1;
  Lane earlier_;  // Sees each shard as the last round left it.
  bool running_ = false;
  bool holds_snapshot_ = false;
  bool outlasts_pages_ = false;
  std::mutex mutex_;  // Guards what the readers have begun.
};

}  // namespace ballast::move
