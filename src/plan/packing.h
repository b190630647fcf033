#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "plan/plan.h"

// Planning as arithmetic: items in bins, each bin with a band in up to three dimensions. Every
// dimension is scaled to the fleet's total of bytes, so that sizes and costs can be added.
namespace ballast::plan {

using Sizes = std::array<double, 3>;

struct Item {
  Sizes size{};
  double bytes = 0;
  double cost = 0;  // Of moving it: its bytes, and a little for its heat.
  int home = 0;
  int barred = no_shard;
  bool fixed = false;
  bool joined = false;     // To the item before.
  bool divisible = false;  // It stands for several items of a finer problem.
};

struct Bin {
  double weight = 0;
  double room = 0;  // Zero unless it is open.
  bool open = false;
  bool draining = false;
  Sizes low{};
  Sizes aim{};
  Sizes high{};
};

struct Problem {
  std::vector<Measure> measures;  // One for each dimension.
  std::vector<Item> items;
  std::vector<Bin> bins;
  double budget = unlimited;
  double share = 1;  // The average bin's load.
};

// Where each item is, and what that adds up to.
class Layout {
 public:
  explicit Layout(const Problem& problem);

  [[nodiscard]] const Problem& problem() const { return *problem_; }
  [[nodiscard]] const std::vector<int>& places() const { return places_; }
  [[nodiscard]] int place(int item) const { return places_[item]; }
  [[nodiscard]] bool away(int item) const { return places_[item] != problem_->items[item].home; }
  [[nodiscard]] const Sizes& load(int bin) const { return loads_[bin]; }
  [[nodiscard]] double moved() const { return moved_; }
  [[nodiscard]] double cost() const { return cost_; }
  // The bytes that may still go there. Negative once a hard limit is broken.
  [[nodiscard]] double room(int bin) const {
    return std::min(problem_->bins[bin].room - arrived_[bin], problem_->budget - moved_) + rounding;
  }

  [[nodiscard]] bool allows(int item, int bin) const {
    const Item& it = problem_->items[item];
    const Bin& target = problem_->bins[bin];
    return !it.fixed && (bin == it.home ? !target.draining : target.open && bin != it.barred);
  }
  // Allowed, and within the hard limits.
  [[nodiscard]] bool takes(int item, int bin) const {
    return allows(item, bin) && problem_->items[item].bytes <= room(bin);
  }

  void put(int item, int bin) {
    const Item& it = problem_->items[item];
    add(it, places_[item], -1);
    add(it, bin, 1);
    places_[item] = bin;
  }

  // How far a bin is outside its bands. It grows a little faster than the distance, so that what
  // cannot be removed is spread.
  [[nodiscard]] double violation(int bin) const {
    const Bin& band = problem_->bins[bin];
    double sum = 0;
    for (std::size_t d = 0; d < problem_->measures.size(); ++d) {
      sum += std::max({0.0, loads_[bin][d] - band.high[d], band.low[d] - loads_[bin][d]});
    }
    return sum * (1 + (sum * curvature_));
  }
  [[nodiscard]] double violation() const;

 private:
  static constexpr double rounding = 1e-3;

  void add(const Item& item, int bin, double sign) {
    for (std::size_t d = 0; d < item.size.size(); ++d) loads_[bin][d] += sign * item.size[d];
    if (bin == item.home) return;
    arrived_[bin] += sign * item.bytes;
    moved_ += sign * item.bytes;
    cost_ += sign * item.cost;
  }

  const Problem* problem_;
  double curvature_;
  std::vector<int> places_;
  std::vector<Sizes> loads_;
  std::vector<double> arrived_;
  double moved_ = 0;
  double cost_ = 0;
};

// How good a layout is. Inside the bands beats outside at any cost; otherwise a byte of violation
// is worth only so many bytes moved.
struct Score {
  static constexpr double violation_price = 8;

  bool outside = false;
  double value = 0;

  static Score of(double cost, double violation) {
    return {violation > 0, cost + (violation_price * violation)};
  }
  auto operator<=>(const Score&) const = default;
};

// The smallest `x` in 0..most, to 50 bits, for which the rising condition holds.
template <typename Condition>
double bisect(double most, Condition holds) {
  double least = 0;
  for (int step = 0; step < 50; ++step) {
    const double middle = (least + most) / 2;
    (holds(middle) ? most : least) = middle;
  }
  return most;
}

// One item for each piece, with no bands yet. Fails as make_plan() does.
[[nodiscard]] Problem pose(const Snapshot& snapshot, const Policy& policy);

}  // namespace ballast::plan
