#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "catalog/proofs.h"
#include "move/chunker.h"
#include "move/rounds.h"

namespace ballast::move {

// Digests of whole tables, read by pages. That is several times quicker than through an index, but
// the two sides' pages only add up to the same rows under one snapshot.
class WholeScan {
 public:
  struct Observer {
    std::function<void(Lane&, std::size_t leg, std::size_t table, const Chunk&)> read_on_target;
    std::function<void(double fraction)> progressed;
  };
  // For each leg, an entry for each table.
  using Digests = std::vector<std::vector<catalog::ComparedChunk>>;

  WholeScan(Rounds& rounds, Legs legs);

  // The source's tables, with the rows of all legs.
  [[nodiscard]] const std::vector<MovingTable>& tables() const { return tables_; }
  // The leading ones of these tables that one scan should take. There may be none.
  [[nodiscard]] std::span<const std::size_t> fitting(std::span<const std::size_t> tables) const;
  // Nothing if the snapshot had to end first, or has a partition that the scan does not know.
  std::optional<Digests> run(std::span<const std::size_t> tables, const Observer& observer = {});

 private:
  [[nodiscard]] std::vector<Stretch> pages_of(std::size_t place,
                                              std::span<const std::size_t> tables) const;

  Rounds& rounds_;
  Job& job_;
  Legs legs_;
  std::vector<MovingTable> tables_;
  std::vector<std::vector<shard::Table>> targets_;  // They have grown since the move began.
  int tries_left_ = 3;  // A scan that a pause ends starts again, but one that is too slow does not.
};

// No whole scan will take this table, so its proof goes by ranges of its identity.
[[nodiscard]] bool proved_by_ranges(const MovingTable& table, Job& job);
// Fails with Abandon if the proof of a table would be one range of any size.
void require_provable(Leg& leg);

}  // namespace ballast::move
