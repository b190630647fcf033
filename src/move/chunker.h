#pragma once

#include <array>
#include <cmath>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "move/chunk_speed.h"
#include "move/moving_table.h"
#include "move/throttle.h"
#include "pg/connection.h"

namespace ballast::move {

// Reading a row through an index costs about as much as scanning this many.
inline constexpr double index_penalty = 10;

// What is cut into chunks: the pages of one leaf, or a table in the order of its identity.
struct Stretch {
  const MovingTable* table = nullptr;
  const shard::Leaf* leaf = nullptr;
  // Walk only the slice's rows, through an index. Otherwise every row counts towards a chunk.
  bool by_slice = false;
  double bytes = 0;  // An estimate of what walking all of it reads.
  Bound start;
  // No index gives its rows in order, so each chunk reads all of them to find its own.
  bool rereads = false;
  std::int64_t new_pages = 0;  // Since the leaf was described.
  Bound stop;                  // The page before which it ends, if not at the leaf's end.
};

struct Chunk {
  Stretch stretch;
  Bound end;  // For the last chunk of its stretch, that one's stop.
  double bytes = 0;
  Clock::time_point began = Clock::now();  // Before the search for its end.

  [[nodiscard]] Seconds age() const { return Clock::now() - began; }
  // "FROM ... t WHERE ...": the slice's rows in the chunk.
  [[nodiscard]] std::string from_where(Side side = Side::source) const;
  [[nodiscard]] std::string describe() const;
};

// An estimate, with the indexes.
[[nodiscard]] double row_bytes_of(const MovingTable& table);

[[nodiscard]] double bytes_of(std::span<const Stretch> stretches);

// One stretch for each leaf of a side of the table.
[[nodiscard]] std::vector<Stretch> by_pages(const MovingTable& table, const shard::Table& side);
// The part of a whole leaf's stretch that comes before a page.
[[nodiscard]] Stretch pages_before(Stretch whole, const Bound& stop);
// The whole table in identity order, as one chunk if it has no ordered column.
[[nodiscard]] Stretch by_identity(const MovingTable& table, pg::Connection& source);
// By identity where an index reaches a small slice cheaply, otherwise by pages.
[[nodiscard]] std::vector<Stretch> cheapest_walk(const MovingTable& table, pg::Connection& source,
                                                 double chunk_bytes);

// Cuts stretches into chunks, sized by bytes and by how long earlier ones took. Safe from any
// thread.
class Chunker {
 public:
  Chunker(std::vector<Stretch> stretches, double most_bytes, double most_rows = HUGE_VAL);

  // Nothing once all has been handed out. May ask `source` where an identity range should end.
  std::optional<Chunk> next(pg::Connection& source, const ChunkLimit& limit);
  // A leaf's last chunk takes all that is left, so between rounds this asks the leaves' shard how
  // far they have grown. It stops for one whose new pages are being read, which might never end.
  void allow_for_growth(pg::Connection& shard);
  void finished(const Chunk& chunk, Seconds took);

  [[nodiscard]] bool exhausted() const;
  [[nodiscard]] double bytes_left() const;
  // Where the next chunk starts.
  [[nodiscard]] Bound bound() const;
  // For stretches of pages: a condition for the table's rows on those that are still to hand out.
  [[nodiscard]] std::string pages_left_sql(const MovingTable& table) const;

 private:
  [[nodiscard]] double budget(const Stretch& stretch, const ChunkLimit& limit) const;

  mutable std::mutex mutex_;
  std::vector<Stretch> stretches_;
  std::size_t current_ = 0;
  double most_bytes_;
  double most_rows_;
  std::array<ChunkSpeed, 2> speeds_;  // By identity, and by pages.
  std::int64_t handed_out_ = 0;
};

}  // namespace ballast::move
