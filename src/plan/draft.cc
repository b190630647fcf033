#include "plan/draft.h"

#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace ballast::plan {
namespace {

// Bins by some value, greatest first.
using Ranking = std::set<std::pair<double, int>, std::greater<>>;

// An item is refused by few bins, unless by all.
constexpr int most_tries = 8;

std::vector<int> largest_first(const std::vector<double>& quotas) {
  std::vector<int> bins;
  for (int bin = 0; bin < std::ssize(quotas); ++bin) {
    if (quotas[bin] > 0) bins.push_back(bin);
  }
  std::ranges::stable_sort(bins, std::greater<>(), [&](int bin) { return quotas[bin]; });
  return bins;
}

std::vector<std::vector<int>> movable_by_bin(const Layout& layout) {
  const Problem& problem = layout.problem();
  std::vector<std::vector<int>> items(problem.bins.size());
  for (int item = 0; item < std::ssize(problem.items); ++item) {
    if (!problem.items[item].fixed && !layout.away(item)) items[layout.place(item)].push_back(item);
  }
  return items;
}

// Cheapest for their size first. Among equals, large items go while there is still space, and the
// rest stay in order: choosing by measured size would favour those that a sample overestimates.
void order_for_giving(std::vector<int>& items, const Problem& problem, std::size_t d,
                      double quota) {
  const double classes = problem.measures[d] == Measure::bytes ? 1000 : 8;
  std::vector<std::tuple<double, double, int>> ranked;
  for (const int item : items) {
    const double size = problem.items[item].size[d];
    if (size <= 0) continue;
    ranked.emplace_back(std::round(std::log(problem.items[item].cost / size) * classes),
                        size > quota / 8 ? -size : 0, item);
  }
  std::ranges::sort(ranked);
  items.clear();
  for (const auto& [price, size, item] : ranked) items.push_back(item);
}

bool fits(const Layout& layout, int item, int bin) {
  const Problem& problem = layout.problem();
  for (std::size_t d = 0; d < problem.measures.size(); ++d) {
    const double size = problem.items[item].size[d];
    if (size > 0 && layout.load(bin)[d] + size > problem.bins[bin].high[d]) return false;
  }
  return layout.takes(item, bin);
}

// Items `first` up to `end`.
struct Run {
  int first = 0;
  int end = 0;
  double size = 0;
  double score = 0;
};

struct Flow {
  int from = 0;
  int to = 0;
  std::size_t dimension = 0;
  double size = 0;
  double split_price = 0;
};

// Improves on `best` with the runs inside `stretch` that come closest to the flow from either side.
void try_runs(const Layout& layout, const Flow& flow, const Run& stretch, Run& best) {
  const Problem& problem = layout.problem();
  const std::size_t d = flow.dimension;
  const double most = std::min(problem.bins[flow.to].high[d] - layout.load(flow.to)[d],
                               layout.load(flow.from)[d] - problem.bins[flow.from].low[d]);
  struct Sums {
    double size = 0;
    double bytes = 0;
    double cost = 0;
  };
  std::vector<Sums> before(1);
  for (int item = stretch.first; item < stretch.end; ++item) {
    const Item& it = problem.items[item];
    const Sums sums = before.back();
    before.push_back({sums.size + it.size[d], sums.bytes + it.bytes, sums.cost + it.cost});
  }
  const int count = stretch.end - stretch.first;
  const auto consider = [&](int first, int end) {
    const double size = before[end].size - before[first].size;
    if (size > most || before[end].bytes - before[first].bytes > layout.room(flow.to)) return;
    const double score = before[end].cost - before[first].cost +
                         (Score::violation_price * std::max(0.0, flow.size - size)) +
                         (flow.split_price * ((first > 0 ? 1 : 0) + (end < count ? 1 : 0)));
    if (score < best.score) best = {stretch.first + first, stretch.first + end, size, score};
  };
  for (int first = 0, end = 1; first < count; ++first) {
    end = std::max(end, first + 1);
    while (end < count && before[end].size - before[first].size < flow.size) ++end;
    consider(first, end);
    if (end - 1 > first) consider(first, end - 1);
  }
}

void meet(Layout& layout, Flow flow, const std::vector<int>& items) {
  const auto available = [&](int item) {
    return !layout.away(item) && layout.allows(item, flow.to);
  };
  for (int tries = 0; tries < most_tries && flow.size > 0; ++tries) {
    Run best{.score = Score::violation_price * flow.size};
    for (auto item = items.begin(); item != items.end();) {
      Run stretch{*item, *item};
      while (item != items.end() && *item == stretch.end && available(*item) &&
             (stretch.first == *item || layout.problem().items[*item].joined)) {
        stretch.end = *item++ + 1;
      }
      if (stretch.end == stretch.first) ++item;
      try_runs(layout, flow, stretch, best);
    }
    if (best.end == best.first) return;
    for (int item = best.first; item < best.end; ++item) layout.put(item, flow.to);
    flow.size -= best.size;
  }
}

// The moved items, by home and then by place.
std::map<int, std::map<int, std::vector<int>>> moves_of(const Layout& layout) {
  std::map<int, std::map<int, std::vector<int>>> moves;
  for (int item = 0; item < std::ssize(layout.places()); ++item) {
    if (layout.away(item))
      moves[layout.problem().items[item].home][layout.place(item)].push_back(item);
  }
  return moves;
}

// Moves all of the items to the targets, or none.
bool redirect(Layout& layout, const std::vector<int>& items, const Ranking& targets) {
  const int from = layout.place(items.front());
  const double before = layout.violation(from);
  bool placed = true;
  for (auto item = items.begin(); placed && item != items.end(); ++item) {
    const auto target = std::ranges::find_if(
        targets, [&](const auto& ranked) { return fits(layout, *item, ranked.second); });
    placed = target != targets.end();
    if (placed) layout.put(*item, target->second);
  }
  if (placed && layout.violation(from) <= before) return true;
  for (const int item : items) layout.put(item, from);
  return false;
}

}  // namespace

void move_whole(Layout& layout, Quotas& quotas) {
  const Problem& problem = layout.problem();
  const std::size_t d = quotas.dimension;
  std::vector<std::vector<int>> items = movable_by_bin(layout);
  Ranking takers;
  for (const int bin : largest_first(quotas.take)) takers.emplace(quotas.take[bin], bin);
  // Staying with one taker for as long as it has a quota keeps the moves few.
  int taker = no_shard;
  for (const int giver : largest_first(quotas.give)) {
    order_for_giving(items[giver], problem, d, quotas.give[giver]);
    for (const int item : items[giver]) {
      const double size = problem.items[item].size[d];
      if (takers.empty() || size > quotas.give[giver] + (1e-9 * problem.share)) continue;
      const bool stay =
          taker != no_shard && size <= quotas.take[taker] && fits(layout, item, taker);
      const int to = stay ? taker : takers.begin()->second;
      if (!fits(layout, item, to) || (size > quotas.take[to] && problem.items[item].divisible)) {
        continue;
      }
      taker = to;
      layout.put(item, to);
      quotas.give[giver] -= size;
      takers.erase({quotas.take[to], to});
      quotas.take[to] -= size;
      takers.emplace(quotas.take[to], to);
    }
  }
}

void move_runs(Layout& layout, Quotas& quotas, double split_price) {
  const std::vector<std::vector<int>> items = movable_by_bin(layout);
  const std::vector<int> takers = largest_first(quotas.take);
  auto taker = takers.begin();
  for (const int giver : largest_first(quotas.give)) {
    while (quotas.give[giver] > 0 && taker != takers.end()) {
      const double size = std::min(quotas.give[giver], quotas.take[*taker]);
      if (size > 1e-9 * layout.problem().share) {
        meet(layout, {giver, *taker, quotas.dimension, size, split_price}, items[giver]);
      }
      quotas.give[giver] -= size;
      quotas.take[*taker] -= size;
      if (quotas.take[*taker] <= 0) ++taker;
    }
  }
}

void empty_draining(Layout& layout) {
  const Problem& problem = layout.problem();
  std::vector<int> items;
  for (int item = 0; item < std::ssize(problem.items); ++item) {
    if (problem.bins[layout.place(item)].draining) items.push_back(item);
  }
  std::ranges::stable_sort(items, std::greater<>(),
                           [&](int item) { return problem.items[item].size[0]; });
  const auto space = [&](int bin) {
    return std::min(problem.bins[bin].high[0] - layout.load(bin)[0],
                    problem.measures[0] == Measure::bytes ? layout.room(bin) : unlimited);
  };
  Ranking takers;
  for (int bin = 0; bin < std::ssize(problem.bins); ++bin) {
    if (problem.bins[bin].open) takers.emplace(space(bin), bin);
  }
  for (const int item : items) {
    const auto taker = std::ranges::find_if(
        takers, [&](const auto& ranked) { return layout.takes(item, ranked.second); });
    if (taker == takers.end()) continue;
    const int bin = taker->second;
    takers.erase(taker);
    layout.put(item, bin);
    takers.emplace(space(bin), bin);
  }
}

void fold_slivers(Layout& layout) {
  const std::vector<Item>& all = layout.problem().items;
  for (const auto& [home, moves] : moves_of(layout)) {
    Ranking large;
    for (const auto& [bin, items] : moves) {
      large.emplace(std::accumulate(items.begin(), items.end(), 0.0,
                                    [&](double sum, int item) { return sum + all[item].bytes; }),
                    bin);
    }
    const double sliver = large.begin()->first / 6;
    std::vector<int> small;
    for (; large.rbegin()->first < sliver; large.erase(std::prev(large.end()))) {
      small.push_back(large.rbegin()->second);
    }
    while (std::ssize(large) > most_tries) large.erase(std::prev(large.end()));
    for (const int bin : small) redirect(layout, moves.at(bin), large);
  }
}

void spread_empty(Layout& layout, const std::vector<int>& empty_items) {
  const Problem& problem = layout.problem();
  const auto moves = moves_of(layout);
  std::vector<double> counts(problem.bins.size());
  for (const int item : empty_items) ++counts[layout.place(item)];
  const auto crowding = [&](int bin, double change) {
    return (counts[bin] + change) / problem.bins[bin].weight;
  };
  for (const int item : empty_items) {
    const auto from_home = moves.find(problem.items[item].home);
    if (from_home == moves.end()) continue;
    int best = layout.place(item);
    --counts[best];
    for (const auto& [bin, items] : from_home->second) {
      if (layout.allows(item, bin) && crowding(bin, 1) < crowding(best, 1)) best = bin;
    }
    ++counts[best];
    layout.put(item, best);
  }
}

}  // namespace ballast::plan
