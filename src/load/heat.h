#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/map.h"
#include "core/units.h"
#include "load/sketch.h"

namespace ballast::load {

inline constexpr Seconds half_life(60);

// Where requests that name a key go. The counts fade with age, and so does `seconds`, the time over
// which they were taken: a count divided by it is a rate.
struct Heat {
  double seconds = 0;
  std::vector<KeyHeat> keys;               // Hottest first.
  std::vector<PositionHeat> points;        // By position. They include the keys' load.
  std::map<std::string, Requests> shards;  // As routed at the time.
  double rising = 0;                       // Writes past every position written before.

  [[nodiscard]] double total() const;
  [[nodiscard]] Requests per_second(Requests count) const {
    return count * (seconds > 0 ? 1 / seconds : 0);
  }
};

// Adds what another observer saw of other requests, up to `age` before the moment of `heat`.
void merge(Heat& heat, const Heat& other, Seconds age);

// The points, less the load of those hot keys that the map pins.
[[nodiscard]] std::vector<PositionHeat> unpinned_points(const Heat& heat, const Map& map);
[[nodiscard]] Requests load_in(const std::vector<PositionHeat>& points, Range range);
// What each shard of the map would get of these requests. A salted key's ways share equally.
[[nodiscard]] std::map<std::string, Requests> load_by_shard(const Heat& heat, const Map& map);

// Builds a Heat from single requests, in under 1 MB.
class HeatSketch {
 public:
  void add(std::string_view key, Position position, std::string_view shard, bool write);
  // Says that `elapsed` has passed since the last call, and fades what there is.
  [[nodiscard]] Heat advance(Seconds elapsed);
  [[nodiscard]] std::size_t memory_bytes() const {
    return keys_.memory_bytes() + positions_.memory_bytes();
  }

 private:
  KeySketch keys_;
  PositionSketch positions_;
  std::map<std::string, Requests, std::less<>> shards_;
  double seconds_ = 0;
  double rising_ = 0;
  Position highest_ = min_position;
  Position frontier_ = max_position;  // Trails `highest_`, as writers are never quite in order.
  std::size_t writes_ = 0;
};

}  // namespace ballast::load
