#include "load/sketch.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace ballast::load {
namespace {

// Less than this is forgotten, before it becomes a denormal number.
constexpr float faded_out = 1e-3F;

}  // namespace

float& KeySketch::cell(std::size_t row, std::uint64_t hash) {
  constexpr std::size_t width = std::size_t{1} << width_bits;
  return cells_[row * width + (hash >> (row * width_bits)) % width];
}

void KeySketch::raise(std::uint64_t hash, float count) {
  for (std::size_t row = 0; row < depth; ++row) cell(row, hash) = std::max(cell(row, hash), count);
}

void KeySketch::add(std::string_view key, Position position, bool write) {
  if (key.size() > longest_key) return;
  const Requests one{write ? 0.0 : 1.0, write ? 1.0 : 0.0};
  const std::uint64_t hash = std::hash<std::string_view>{}(key);
  if (const auto found = table_.find(hash); found != table_.end()) {
    found->second.seen.requests += one;
    return;
  }
  float before = cell(0, hash);
  for (std::size_t row = 1; row < depth; ++row) before = std::min(before, cell(row, hash));
  if (before + 1 <= entry_count_) {
    raise(hash, before + 1);
    return;
  }
  table_.emplace(hash, Entry{{std::string(key), position, one}, before});
  if (table_.size() == 2 * top_keys) evict();
}

void KeySketch::evict() {
  std::vector<std::pair<double, std::uint64_t>> order;
  order.reserve(table_.size());
  for (const auto& [hash, entry] : table_) order.emplace_back(entry.count(), hash);
  const auto first_out = order.begin() + top_keys;
  std::nth_element(order.begin(), first_out, order.end(), std::greater<>());
  entry_count_ = first_out->first;
  for (auto out = first_out; out != order.end(); ++out) {
    raise(out->second, static_cast<float>(out->first));
    table_.erase(out->second);
  }
}

void KeySketch::fade(double factor) {
  for (float& count : cells_) count = count < faded_out ? 0 : count * static_cast<float>(factor);
  entry_count_ *= factor;
  for (auto& [hash, entry] : table_) {
    entry.before *= factor;
    entry.seen.requests = entry.seen.requests * factor;
  }
  std::erase_if(table_, [](const auto& item) { return item.second.count() < faded_out; });
}

std::vector<KeyHeat> KeySketch::hottest() const {
  std::vector<KeyHeat> keys;
  keys.reserve(table_.size());
  for (const auto& [hash, entry] : table_) {
    keys.push_back(entry.seen);
    keys.back().requests = entry.seen.requests * (entry.count() / entry.seen.requests.total());
  }
  std::ranges::sort(keys, std::greater<>(),
                    [](const KeyHeat& key) { return key.requests.total(); });
  keys.resize(std::min(keys.size(), top_keys));
  return keys;
}

std::size_t KeySketch::memory_bytes() const {
  constexpr std::size_t node_overhead = 48;
  std::size_t bytes = cells_.size() * sizeof(float) + table_.bucket_count() * sizeof(void*);
  for (const auto& [hash, entry] : table_) {
    bytes += node_overhead + sizeof(Entry) + entry.seen.key.capacity();
  }
  return bytes;
}

void PositionSketch::add(Position position, Requests requests) {
  points_.push_back({position, requests});
  if (points_.size() >= 2 * most_points) compact();
}

void PositionSketch::fade(double factor) {
  compact();
  for (PositionHeat& point : points_) point.requests = point.requests * factor;
  std::erase_if(points_, [](const auto& point) { return point.requests.total() < faded_out; });
  sorted_ = points_.size();
}

const std::vector<PositionHeat>& PositionSketch::points() {
  compact();
  return points_;
}

void PositionSketch::compact() {
  const auto fresh = points_.begin() + static_cast<std::ptrdiff_t>(sorted_);
  std::ranges::sort(fresh, points_.end(), {}, &PositionHeat::position);
  std::vector<PositionHeat> merged;
  merged.reserve(2 * most_points);
  std::merge(points_.begin(), fresh, fresh, points_.end(), std::back_inserter(merged),
             [](const auto& left, const auto& right) { return left.position < right.position; });
  points_ = std::move(merged);
  pool(0);
  if (points_.size() > most_points) {
    double total = 0;
    for (const PositionHeat& point : points_) total += point.requests.total();
    // Any two neighbours then weigh more than this, which bounds their number.
    pool(2 * total / (most_points - 1));
  }
  sorted_ = points_.size();
}

void PositionSketch::pool(double most) {
  std::uniform_real_distribution<double> draw;
  std::size_t kept = 0;
  for (const PositionHeat& point : points_) {
    if (kept > 0) {
      PositionHeat& last = points_[kept - 1];
      const double sum = last.requests.total() + point.requests.total();
      if (last.position == point.position || sum <= most) {
        if (most > 0 && draw(random_) * sum < point.requests.total())
          last.position = point.position;
        last.requests += point.requests;
        continue;
      }
    }
    points_[kept++] = point;
  }
  points_.resize(kept);
}

void LatencyHistogram::add(double seconds) {
  const float step =
      std::log2(std::max(static_cast<float>(seconds * 1e6), 1.0F)) * steps_per_doubling;
  ++counts_[std::min(static_cast<std::size_t>(step), counts_.size() - 1)];
  ++count_;
}

double LatencyHistogram::quantile_ms(double share) const {
  double below = 0;
  for (std::size_t step = 0; step < counts_.size(); ++step) {
    below += counts_[step];
    if (below > 0 && below >= share * static_cast<double>(count_)) {
      return std::exp2((static_cast<double>(step) + 0.5) / steps_per_doubling) / 1000;
    }
  }
  return 0;
}

}  // namespace ballast::load
