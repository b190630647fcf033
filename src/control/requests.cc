#include "control/requests.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "core/error.h"
#include "move/leftovers.h"
#include "shard/preflight.h"
#include "shard/shard.h"

namespace ballast::control {
namespace {

using catalog::Move;
using catalog::MoveRequest;

// What the catalog says, as far as it bears on some requests.
struct Circumstances {
  Circumstances(pg::Connection& catalog, const std::vector<MoveRequest>& requests)
      : fleet(catalog::load_fleet(catalog)),
        moves(catalog::load_moves(catalog)),
        locate(catalog::locator(catalog, fleet.key)) {
    Slice all;
    for (const MoveRequest& request : requests) {
      if (!request.slice.ranges.empty()) all.ranges = request.slice.ranges;
      all.keys.insert(request.slice.keys.begin(), request.slice.keys.end());
    }
    map = catalog::load_map_around(catalog, all);
  }

  Fleet fleet;
  std::vector<Move> moves;
  Locator locate;
  Map map;
};

void require_possible(const MoveRequest& request, const Circumstances& now) {
  const auto& [fleet, open, locate, map] = now;
  const std::string what = "cannot move " + summarize(request.slice);
  if (fleet.shard(request.to).cordoned) {
    throw Error(
        ErrorKind::refused, fmt::format("{}: shard \"{}\" is cordoned", what, request.to), "",
        fmt::format("Choose another target, or run \"ballast shard uncordon {}\".", request.to));
  }
  if (request.from == request.to || request.slice.empty()) {
    throw Error(ErrorKind::invalid, what + ": nothing would change");
  }
  for (const auto& [owner, part] : by_owner(map, request.slice, locate)) {
    if (owner == request.from) continue;
    throw Error(ErrorKind::refused,
                fmt::format(R"({}: shard "{}" owns {}, not shard "{}")", what, owner,
                            summarize(part), request.from),
                "", R"(See "ballast map show", and plan again.)");
  }
  const Slice slice = slice_of(map, request.slice, locate);
  for (const Move& other : open) {
    if (other.unfinished() && overlap(slice, other.slice, locate)) {
      throw Error(
          ErrorKind::refused, fmt::format("{}: move {} is moving some of it", what, other.id),
          fmt::format("That move takes {} to shard \"{}\", and is {}.", summarize(other.slice),
                      other.to, to_string(other.stage)),
          fmt::format(R"(Run "ballast resume {0}" or "ballast abort {0}" first.)", other.id));
    }
  }
}

std::optional<std::int64_t> same_move(const MoveRequest& request, const std::vector<Move>& open) {
  for (const Move& move : open) {
    if (move.unfinished() && move.stage != Stage::aborting && move.from == request.from &&
        move.to == request.to && move.slice.ranges == request.slice.ranges &&
        move.slice.keys == request.slice.keys && move.slice.ways == request.slice.ways) {
      return move.id;
    }
  }
  return std::nullopt;
}

void preflight(pg::Connection& catalog, const std::vector<MoveRequest>& requests) {
  const Circumstances now(catalog, requests);
  const auto& [fleet, moves, locate, map] = now;
  std::vector<shard::Finding> findings;
  for (const MoveRequest& request : requests) {
    if (same_move(request, moves)) continue;
    require_possible(request, now);
    const Slice slice = slice_of(map, request.slice, locate);
    pg::Connection source = shard::open(fleet, request.from);
    pg::Connection target = shard::open(fleet, request.to);
    const Slice stale = move::stale_part(slice, request.to, moves, locate);
    for (shard::Finding& finding : shard::preflight_move(fleet, source, target, slice, stale)) {
      if (std::none_of(findings.begin(), findings.end(), [&](const shard::Finding& known) {
            return known.problem == finding.problem;
          })) {
        findings.push_back(std::move(finding));
      }
    }
  }
  shard::refuse_if_blocked("move", findings);
}

}  // namespace

std::vector<std::int64_t> request_moves(pg::Connection& catalog,
                                        const std::vector<MoveRequest>& requests) {
  preflight(catalog, requests);

  pg::Transaction transaction(catalog);
  catalog::lock_fleet(catalog);
  const Circumstances now(catalog, requests);
  std::vector<std::int64_t> ids;
  for (const MoveRequest& request : requests) {
    if (const auto id = same_move(request, now.moves)) {
      ids.push_back(*id);
    } else {
      require_possible(request, now);
      ids.push_back(catalog::create_move(catalog, request));
    }
  }
  transaction.commit();
  return ids;
}

}  // namespace ballast::control
