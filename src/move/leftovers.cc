#include "move/leftovers.h"

namespace ballast::move {

Slice stale_part(const Slice& slice, const std::string& shard,
                 const std::vector<catalog::Move>& all, const Locator& locate) {
  Slice fresh = slice;
  for (const catalog::Move& move : all) {
    if (move.from == shard && published(move.stage) && move.stage != Stage::done) {
      fresh = subtract(fresh, catalog::left_on_source(move, all, locate), locate);
    }
  }
  return subtract(slice, fresh, locate);
}

}  // namespace ballast::move
