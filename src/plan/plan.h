#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/map.h"
#include "core/stats.h"

// The planner. It brings every shard within a band around its fair share, on both sides, and moves
// as few bytes as it can to do so. It reads no clock and no server: equal inputs give equal plans.
namespace ballast::plan {

inline constexpr double unlimited = std::numeric_limits<double>::infinity();
inline constexpr int no_shard = -1;

enum class Measure : std::uint8_t { bytes, writes, reads, all };

[[nodiscard]] std::string to_string(Measure measure);
[[nodiscard]] Measure parse_measure(std::string_view name);  // Fails with `invalid`.
[[nodiscard]] double amount(const Load& load, Measure measure);

struct Member {
  std::string name;
  double weight = 1;
  bool cordoned = false;
  bool draining = false;
  // The bytes that may arrive. What leaves frees nothing, since it stays until cleanup.
  double room = unlimited;
};

// The least that a plan can move: part of a span, or a pinned key.
struct Piece {
  Range range;
  int shard = 0;  // An index into the members. For a running move, its target.
  Load load;
  bool joined = false;    // In the same span as the piece before, so that parting them is a split.
  bool fixed = false;     // Moving now, or pinned by hand.
  int barred = no_shard;  // It has just left that shard, and does not go back.
  std::optional<std::string> key;
  std::optional<std::size_t> taken_from;  // The planner's own: the piece that holds a key now.
};

// An unpinned key that could leave its piece by a pin.
struct LargeKey {
  std::string key;
  std::size_t piece = 0;
  Load load;
};

struct Snapshot {
  std::vector<Member> members;
  std::vector<Piece> pieces;  // Ranges in order, and then keys.
  std::vector<LargeKey> large_keys;
};

struct Policy {
  Measure by = Measure::bytes;
  double tolerance = 0.1;
  // How far inside the band to aim, so that errors of measurement do not leave a shard outside.
  double margin = 0;
  // Nothing moves unless a shard is outside the band by more than this share of the tolerance.
  // Otherwise a shard that was brought to the edge would be moved again for any noise (B38).
  double slack = 0.25;
  std::vector<std::string> from;  // Empty: any shard.
  std::vector<std::string> to;
  double max_bytes = unlimited;
  double canary_bytes = 0;        // The size of a first move that runs alone.
  double bytes_per_s = 20 << 20;  // Of one move.
};

struct PlannedMove {
  std::string from;
  std::string to;
  Slice slice;
  Load load;
  std::string reason;
  bool canary = false;
};

struct Balance {
  std::string shard;
  Load before;
  Load after;
  Load fair;
};

// What keeps a shard outside the band.
struct Limit {
  enum class Kind : std::uint8_t { indivisible, capacity, cordon, pins, narrowed, noise };
  Kind kind = Kind::indivisible;
  std::string shard;
  std::string text;
};

struct Plan {
  Measure by = Measure::bytes;
  double tolerance = 0;
  std::vector<PlannedMove> moves;  // In the order in which to request them.
  std::vector<Balance> balance;
  std::vector<Limit> limits;
  double bytes = 0;
  double minimum_bytes = 0;  // No plan could do as much with less, however finely it split.
  double total_bytes = 0;
  std::int64_t splits = 0;
  Seconds duration{};

  // Left to the caller. A plan without a fleet cannot be applied.
  std::string fleet;
  std::int64_t version = 0;
  std::vector<std::int64_t> running;  // The moves that it counts as finished.
  std::vector<std::string> notes;

  [[nodiscard]] bool reshard() const { return bytes * 3 > total_bytes; }
};

// Fails with `invalid` if the policy names an unknown shard, or no shard may hold data.
[[nodiscard]] Plan make_plan(const Snapshot& snapshot, const Policy& policy);

// The plan that gives each range the owner that it has in `spans`, whatever the balance.
[[nodiscard]] Plan plan_towards(const Snapshot& snapshot, const std::vector<Span>& spans,
                                const Policy& policy);

}  // namespace ballast::plan
