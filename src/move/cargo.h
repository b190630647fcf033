#pragma once

#include <string>
#include <vector>

#include "catalog/moves.h"
#include "core/fleet.h"
#include "move/moving_table.h"

namespace ballast::move {

// What a move carries, and between which tables. Kinds of move differ here and in their Course.
struct Cargo {
  struct End {
    Fleet fleet;  // The two differ in a rekey.
    std::string shard;
    std::vector<ShardedTable> tables;  // The same number on both, in the same order.
    Slice slice;                       // By this fleet's key.
    Slice switched;                    // What the move's switch takes from here, or gives.
  };

  catalog::Kind kind = catalog::Kind::slice;
  End source;
  End target;

  [[nodiscard]] const End& end(Side side) const { return side == Side::source ? source : target; }
  // Pairs one table's two descriptions, and limits it to the rows that move.
  [[nodiscard]] MovingTable pair(shard::Table from, shard::Table to) const;
};

// A rebuild's details hold "table" and "twin", each as [schema, name].
[[nodiscard]] Cargo load_cargo(pg::Connection& catalog, const catalog::Move& move);

// The part of the target's slice for which it still holds old rows of an earlier move.
[[nodiscard]] Slice stale_on_target(pg::Connection& catalog, const catalog::Move& move,
                                    const Cargo& cargo);

}  // namespace ballast::move
