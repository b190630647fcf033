#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catalog/proofs.h"
#include "catalog/routers.h"
#include "core/fleet.h"
#include "move/cargo.h"
#include "move/cleanup.h"
#include "shard/session_pool.h"
#include "shard/table.h"

namespace ballast::move {

// What the catalog says to the gates of one move, or else of all.
struct GateFacts {
  GateFacts(pg::Connection& catalog, const Fleet& fleet, std::optional<std::int64_t> move);

  std::map<std::int64_t, catalog::Proof> proofs;
  std::vector<catalog::Move> open_moves;
  std::vector<catalog::RouterState> routers;
  Locator locate;
};

// The part of closed_gate() that needs no shard.
[[nodiscard]] std::optional<std::string> catalog_gate(const GateFacts& facts, const Fleet& fleet,
                                                      const catalog::Move& move,
                                                      std::optional<Seconds> grace);

// The sharded tables that the move's clean proof covers: the only ones that cleanup touches.
[[nodiscard]] std::vector<ShardedTable> proved_tables(pg::Connection& catalog, const Fleet& fleet,
                                                      std::int64_t move);

// The rows that the move's cleanup has to delete from its source.
[[nodiscard]] Slice rows_to_delete(pg::Connection& catalog, const catalog::Move& move,
                                   const Cargo& cargo);

// Only rows that were there at the switch have been proved. Names a leaf that holds others.
[[nodiscard]] std::optional<std::string> unproved_leaf(pg::Connection& source, const Fleet& fleet,
                                                       const catalog::Move& move,
                                                       const std::vector<shard::Table>& tables,
                                                       const Slice& left);

// A move back overwrites `part` of a switched move's old rows. Fails with `refused` if cleanup
// would keep them as possibly the only copy (I5).
void require_disposable(pg::Connection& catalog, shard::SessionPool& sessions,
                        const catalog::Move& move, const Slice& part);

}  // namespace ballast::move
