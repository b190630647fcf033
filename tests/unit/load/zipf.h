#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

namespace ballast::load {

// Draws ranks from zero, each with a weight of (rank + 1) ^ -exponent.
class Zipf {
 public:
  Zipf(std::size_t keys, double exponent) : sums_(keys) {
    double sum = 0;
    for (std::size_t rank = 0; rank < keys; ++rank) {
      sums_[rank] = sum += std::pow(static_cast<double>(rank + 1), -exponent);
    }
  }

  std::int64_t operator()() {
    const double point = static_cast<double>(random_() >> 11U) * 0x1p-53 * sums_.back();
    return std::lower_bound(sums_.data(), &sums_.back(), point) - sums_.data();
  }

 private:
  std::vector<double> sums_;
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
};

}  // namespace ballast::load
