#include "control/write_off.h"

#include "catalog/moves.h"
#include "core/error.h"
#include "move/cargo.h"
#include "shard/shard.h"

namespace ballast::control {
namespace {

bool is_gone(const move::Cargo::End& end) {
  try {
    std::ignore = shard::open(end.fleet, end.shard);
    return false;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::interrupted) throw;
    return true;
  }
}

bool source_has_let_go(const move::Cargo::End& source, std::int64_t move) {
  return shard::open(source.fleet, source.shard)
      .query("SELECT FROM ballast.transfer WHERE move = $1 AND (fenced OR switched)", {move})
      .empty();
}

}  // namespace

std::vector<std::int64_t> write_off(pg::Connection& catalog,
                                    const std::vector<std::int64_t>& moves) {
  std::vector<std::int64_t> ended;
  for (const std::int64_t id : moves) {
    const catalog::Move move = catalog::load_move(catalog, id);
    const move::Cargo cargo = move::load_cargo(catalog, move);
    const bool aborts = move.stage == Stage::aborting && is_gone(cargo.target) &&
                        source_has_let_go(cargo.source, id);
    const bool retires = move.kind == catalog::Kind::rekey && move.handed_over &&
                         move.stage != Stage::done && is_gone(cargo.source);
    if (move.live || (!aborts && !retires)) continue;
    catalog.query(
        "UPDATE ballast.move SET stage = $2, finished_at = clock_timestamp(), has_turn = false"
        " WHERE id = $1 AND stage = $3",
        {id, aborts ? "aborted" : "done", to_string(move.stage)});
    ended.push_back(id);
  }
  return ended;
}

}  // namespace ballast::control
