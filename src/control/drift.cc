#include "control/drift.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "catalog/rekeys.h"
#include "core/text.h"

namespace ballast::control {
namespace {

constexpr std::size_t most_combinations = 65536;

}  // namespace

std::vector<catalog::Move> ownership_history(pg::Connection& catalog, const Fleet& fleet) {
  std::vector<catalog::Move> moves = catalog::load_moves(catalog);
  std::erase_if(moves, [](const auto& move) { return move.kind == catalog::Kind::rebuild; });
  catalog::Rekey rekey;
  for (catalog::Move& move : moves) {
    if (move.kind != catalog::Kind::rekey) continue;
    if (rekey.id != move.plan) rekey = catalog::load_rekey(catalog, move.plan);
    if (rekey.before.id != fleet.id) move.from = rekey.before.id + "/" + move.from;
    if (rekey.after.id != fleet.id) move.to = rekey.after.id + "/" + move.to;
  }
  return moves;
}

std::optional<std::vector<catalog::Move>> forgotten_moves(const shard::Identity& shard,
                                                          const Map& map,
                                                          const std::vector<catalog::Move>& moves) {
  // Each switching move may or may not show in the shard's stamp yet.
  std::set<std::int64_t> excused = {0};
  std::vector<catalog::Move> finished;
  for (const catalog::Move& move : moves) {
    if (move.from != shard.name && move.to != shard.name) continue;
    if (!move.unfinished()) {
      if (published(move.stage)) finished.push_back(move);
    } else if (move.stage >= Stage::switching && excused.size() < most_combinations) {
      for (const std::int64_t without : std::set(excused))
        excused.insert(without ^ stamp_of_move(move.id));
    }
  }
  std::sort(finished.begin(), finished.end(),
            [](const auto& left, const auto& right) { return left.version < right.version; });
  std::int64_t difference = shard.stamp ^ map.stamps.at(shard.name);
  if (difference == 0 && excused.size() == 1 && shard.owned != ranges_of(map, shard.name)) {
    return std::nullopt;
  }
  for (auto first = finished.end();; --first) {
    if (excused.contains(difference)) return std::vector(first, finished.end());
    if (first == finished.begin()) return std::nullopt;
    difference ^= stamp_of_move(std::prev(first)->id);
  }
}

std::string describe_forgotten(const std::string& shard, const std::vector<catalog::Move>& moves) {
  std::vector<std::string> parts;
  for (const catalog::Move& move : moves) {
    const bool gained = move.to == shard;
    parts.push_back(fmt::format("move {} ({} {} shard \"{}\")", move.id, summarize(move.slice),
                                gained ? "from" : "to", gained ? move.from : move.to));
  }
  return join(parts, ", ");
}

}  // namespace ballast::control
