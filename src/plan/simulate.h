#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "core/key_function.h"

// What each placement scheme would do to some keys when the number of shards changes.
namespace ballast::plan {

inline constexpr std::int64_t most_simulated_keys = 2'000'000;

struct Simulation {
  std::int64_t from = 4;  // Shards. Those that come or go are the last.
  std::int64_t to = 5;
  std::int64_t partitions = 1024;  // For the scheme "fixed".
  KeyHash hash = KeyHash::postgres;
  // A key that is listed twice counts twice. They are integers if all of them read as such.
  std::vector<std::string> keys;
};

struct Outcome {
  std::string scheme;
  std::int64_t moved = 0;
  std::int64_t minimum = 0;  // To leave the shards with as many keys each as the scheme does.
  std::vector<std::int64_t> before;  // Keys, by shard.
  std::vector<std::int64_t> after;

  [[nodiscard]] std::int64_t waste() const { return moved - minimum; }
  // The fullest and the emptiest shard afterwards, over the mean.
  [[nodiscard]] double fullest() const;
  [[nodiscard]] double emptiest() const;
};

// "1", "2", "3" and so on. Fails with `invalid` past the limit.
[[nodiscard]] std::vector<std::string> generated_keys(std::int64_t count);

// The schemes modulo, ring and jump follow their formulas. For fixed, dynamic, proportional, ranges
// and directory, the planner chooses, with a tolerance of 2%. Fails with `invalid`.
[[nodiscard]] std::vector<Outcome> simulate(const Simulation& simulation);

[[nodiscard]] nlohmann::ordered_json to_json(const Simulation& simulation,
                                             const std::vector<Outcome>& outcomes);

}  // namespace ballast::plan
