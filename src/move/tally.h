#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "move/leg.h"
#include "move/row_sketch.h"

namespace ballast::move {

// What has been read of some tables on the source and on each leg's target: their digests, and
// perhaps a sketch of the rows that differ. Safe from any thread.
class Tally {
 public:
  // Some rows of a leg's target, or else of the source.
  struct Rows {
    std::optional<std::size_t> leg;
    std::size_t table = 0;
    std::string from_where;
    std::string sought;  // If given, a condition for the rows whose identities are wanted.
    bool gone = false;   // They were counted before, and are taken back out.
  };

  Tally(Legs legs, std::span<const std::size_t> tables);

  [[nodiscard]] const Legs& legs() const { return legs_; }
  [[nodiscard]] const TableDigests& digests(std::size_t leg) const { return digests_[leg]; }

  // For a single leg, before any rows. They are then listed one by one, which costs the shards
  // about half as much again as a digest.
  void begin_sketch(RowSketch sketch) { sketch_ = std::move(sketch); }
  // As RowSketch::differences(). Only the digests go on.
  [[nodiscard]] std::optional<std::vector<IdentitySet>> end_sketch();

  // In two halves, to keep several sessions busy. The second gives the rows that were sought.
  void ask(pg::Connection& shard, const Rows& rows) const;
  IdentitySet count(pg::Connection& shard, const Rows& rows);

  // Counts rows whose digests were read some other way.
  void add(const Rows& rows, std::span<const catalog::Digest> found);

 private:
  IdentitySet count_listed(pg::Connection& shard, const Rows& rows);

  Legs legs_;
  std::mutex mutex_;  // Guards what follows.
  std::vector<TableDigests> digests_;
  std::optional<RowSketch> sketch_;
};

}  // namespace ballast::move
