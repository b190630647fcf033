#include "plan/bands.h"

#include <numeric>

namespace ballast::plan {
namespace {

// The least and the most that a bin could hold.
struct Reach {
  double least = 0;
  double most = 0;
};

std::vector<Reach> reach_of(const Layout& layout, std::size_t d) {
  const Problem& problem = layout.problem();
  std::vector<Reach> reach(problem.bins.size());
  for (int item = 0; item < std::ssize(problem.items); ++item) {
    if (problem.items[item].fixed) reach[layout.place(item)].least += problem.items[item].size[d];
  }
  for (int bin = 0; bin < std::ssize(reach); ++bin) {
    const bool counts_bytes = problem.measures[d] == Measure::bytes;
    reach[bin].most = problem.bins[bin].open && !counts_bytes
                          ? unlimited
                          : layout.load(bin)[d] + problem.bins[bin].room;
  }
  return reach;
}

// Loads for each unit of weight.
struct Levels {
  double plain = 0;
  double reachable = 0;  // Of the bins that are free to be level, once the others hold their part.
};

Levels levels_of(const Layout& layout, std::size_t d, const std::vector<Reach>& reach,
                 double tolerance) {
  const std::vector<Bin>& bins = layout.problem().bins;
  double total = 0;
  double weights = 0;
  double lightest = unlimited;
  for (int bin = 0; bin < std::ssize(bins); ++bin) {
    total += layout.load(bin)[d];
    weights += bins[bin].weight;
    if (bins[bin].weight > 0) lightest = std::min(lightest, bins[bin].weight);
  }
  const auto held = [&](double level) {
    double sum = 0;
    for (std::size_t bin = 0; bin < bins.size(); ++bin) {
      sum += std::min(std::max(level * bins[bin].weight, reach[bin].least), reach[bin].most);
    }
    return sum;
  };
  const double plain = total / weights;
  bool possible = held(plain * (1 - tolerance)) <= total && held(plain * (1 + tolerance)) >= total;
  for (std::size_t bin = 0; bin < bins.size(); ++bin) {
    const double fair = plain * bins[bin].weight;
    possible = possible && reach[bin].least <= fair * (1 + tolerance) &&
               reach[bin].most >= fair * (1 - tolerance);
  }
  if (possible) return {plain, plain};
  return {plain, bisect(total / lightest,
                        [&](double level) { return held(level) >= total * (1 - 1e-12); })};
}

void seat_giants(Problem& problem, Layout& layout, std::size_t d, double tolerance) {
  const Levels levels = levels_of(layout, d, reach_of(layout, d), tolerance);
  const double largest_band = std::max(levels.plain, levels.reachable) * (1 + tolerance + 1e-9) *
                              std::ranges::max(problem.bins, {}, &Bin::weight).weight;
  std::vector<int> giants;
  for (int item = 0; item < std::ssize(problem.items); ++item) {
    if (problem.items[item].size[d] > largest_band) giants.push_back(item);
  }
  std::ranges::stable_sort(giants, std::greater<>(), [&](int item) {
    return std::pair(problem.items[item].fixed, problem.items[item].size[d]);
  });
  std::vector<bool> taken(problem.bins.size());
  std::vector<int> homeless;
  for (const int item : giants) {
    const int bin = layout.place(item);
    if (!problem.items[item].fixed && (taken[bin] || problem.bins[bin].draining)) {
      homeless.push_back(item);
    }
    taken[bin] = true;
  }
  for (const int item : homeless) {
    int seat = no_shard;
    for (int bin = 0; bin < std::ssize(taken); ++bin) {
      if (taken[bin] || !layout.takes(item, bin)) continue;
      if (seat == no_shard || layout.load(bin)[d] < layout.load(seat)[d]) seat = bin;
    }
    if (seat == no_shard) continue;
    layout.put(item, seat);
    taken[seat] = true;
  }
  for (const int item : giants) {
    if (!problem.bins[layout.place(item)].draining) problem.items[item].fixed = true;
  }
}

struct Imbalance {
  double excess = 0;
  double deficit = 0;

  [[nodiscard]] double flow() const { return std::max(excess, deficit); }
};

Imbalance imbalance_of(const Layout& layout, std::size_t d) {
  Imbalance sum;
  for (int bin = 0; bin < std::ssize(layout.problem().bins); ++bin) {
    const Bin& band = layout.problem().bins[bin];
    sum.excess += std::max(0.0, layout.load(bin)[d] - band.high[d]);
    sum.deficit += std::max(0.0, band.low[d] - layout.load(bin)[d]);
  }
  return sum;
}

// One bin's part in giving or in taking. At level x it would offer `base + x * slope`.
struct Offer {
  double base = 0;
  double slope = 0;
  double least = 0;
  double most = 0;
};

std::vector<double> share_out(std::vector<Offer> offers, double flow, double highest_level) {
  std::vector<double> parts(offers.size());
  const auto fill = [&](double level) {
    for (std::size_t bin = 0; bin < offers.size(); ++bin) {
      const Offer& offer = offers[bin];
      parts[bin] = std::max(offer.least, std::min(offer.base + (level * offer.slope), offer.most));
    }
    return std::accumulate(parts.begin(), parts.end(), 0.0) >= flow;
  };
  fill(bisect(highest_level, fill));
  // A bin that need not take part is not worth a move for a sliver.
  const double sliver = std::ranges::max(parts) / 5;
  const std::vector<double> with_slivers = parts;
  for (std::size_t bin = 0; bin < offers.size(); ++bin) {
    if (offers[bin].least == 0 && parts[bin] < sliver) offers[bin].most = 0;
  }
  return fill(bisect(highest_level, fill)) ? parts : with_slivers;
}

// Unless `binding`, the flow may be too small to reach the bands.
Quotas quotas_of(const Layout& start, std::size_t d, double flow, bool binding) {
  constexpr double highest_level = 1e4;
  const std::vector<Reach> reach = reach_of(start, d);
  std::vector<Offer> givers;
  std::vector<Offer> takers;
  for (int bin = 0; bin < std::ssize(reach); ++bin) {
    const Bin& band = start.problem().bins[bin];
    const double load = start.load(bin)[d];
    const double spare = std::max(0.0, load - std::max(band.low[d], reach[bin].least));
    const double space = std::max(0.0, std::min(band.high[d], reach[bin].most) - load);
    givers.push_back({load - (highest_level * band.aim[d]), band.aim[d],
                      binding ? std::clamp(load - band.high[d], 0.0, spare) : 0, spare});
    takers.push_back(
        {-load, band.aim[d], binding ? std::clamp(band.low[d] - load, 0.0, space) : 0, space});
  }
  return {d, share_out(givers, flow, highest_level), share_out(takers, flow, highest_level)};
}

double least_bytes(const Layout& start, std::size_t d) {
  const Problem& problem = start.problem();
  const Imbalance imbalance = imbalance_of(start, d);
  if (problem.measures[d] == Measure::bytes) return imbalance.flow();
  // Hottest for their size first: each bin sheds what it must, and then any bin what it can.
  std::vector<std::pair<double, int>> prices;
  for (int item = 0; item < std::ssize(problem.items); ++item) {
    const Item& it = problem.items[item];
    if (!it.fixed && it.size[d] > 0) prices.emplace_back(it.bytes / it.size[d], item);
  }
  std::ranges::sort(prices);
  std::vector<double> shed(problem.bins.size());
  double optional = imbalance.flow() - imbalance.excess;
  double bytes = 0;
  for (const auto& [price, item] : prices) {
    const int bin = start.place(item);
    const double size = problem.items[item].size[d];
    const double load = start.load(bin)[d] - shed[bin];
    const double needed = std::clamp(load - problem.bins[bin].high[d], 0.0, size);
    const double extra = std::max(
        0.0, std::min({size - needed, optional, load - needed - problem.bins[bin].low[d]}));
    optional -= extra;
    shed[bin] += needed + extra;
    bytes += price * (needed + extra);
  }
  return bytes;
}

}  // namespace

Layout set_bands(Problem& problem, double tolerance) {
  Layout layout(problem);
  const std::size_t dimensions = problem.measures.size();
  for (std::size_t d = 0; d < dimensions; ++d) seat_giants(problem, layout, d, tolerance);
  const double rounding = 1e-11 * problem.share;
  for (std::size_t d = 0; d < dimensions; ++d) {
    const std::vector<Reach> reach = reach_of(layout, d);
    const Levels levels = levels_of(layout, d, reach, tolerance);
    for (int bin = 0; bin < std::ssize(reach); ++bin) {
      Bin& band = problem.bins[bin];
      const auto [least, most] = reach[bin];
      double low = std::min(levels.plain, levels.reachable) * band.weight * (1 - tolerance);
      double high = std::max(levels.plain, levels.reachable) * band.weight * (1 + tolerance);
      if (least > high + rounding) high = least + (levels.plain * band.weight * tolerance);
      if (most < low - rounding) low = most - (band.room * tolerance);
      band.low[d] = low - rounding;
      band.aim[d] = std::max(levels.reachable * band.weight, least);
      band.high[d] = high + rounding;
    }
  }
  return layout;
}

void fit_budget(Problem& problem, const Layout& start) {
  // Pieces have a size, so they need some play below the budget.
  const double flow = (problem.budget - start.moved()) * 0.99;
  if (problem.measures[0] != Measure::bytes || imbalance_of(start, 0).flow() * 0.99 <= flow) return;
  const Quotas quotas = quotas_of(start, 0, flow, false);
  // Draining bins offer all that they hold at any level.
  const double offered = std::accumulate(quotas.give.begin(), quotas.give.end(), 0.0);
  const double scale = offered > flow ? flow / offered : 1;
  for (int bin = 0; bin < std::ssize(problem.bins); ++bin) {
    Bin& band = problem.bins[bin];
    band.high[0] = std::max(band.high[0], start.load(bin)[0] - (quotas.give[bin] * scale));
    band.low[0] = std::min(band.low[0], start.load(bin)[0] + quotas.take[bin]);
  }
}

double least_bytes(const Layout& start) {
  double bytes = 0;
  for (std::size_t d = 0; d < start.problem().measures.size(); ++d) {
    bytes = std::max(bytes, least_bytes(start, d));
  }
  return start.moved() + bytes;
}

Quotas quotas_for(const Layout& start) {
  std::size_t worst = 0;
  for (std::size_t d = 1; d < start.problem().measures.size(); ++d) {
    if (least_bytes(start, d) > least_bytes(start, worst)) worst = d;
  }
  return quotas_of(start, worst, imbalance_of(start, worst).flow(), true);
}

}  // namespace ballast::plan
