#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/key_function.h"
#include "core/map.h"

// Finds the rule by which an application has placed its keys, given some keys of each shard.
namespace ballast::plan {

struct KeySample {
  std::string shard;
  std::vector<std::string> keys;  // Canonical, distinct, and in random order.
};

struct KeyFit {
  KeyFunction key;
  std::vector<Span> spans;  // Covering the key function's domain.
  // The boundaries that lie somewhere between two sampled keys, where a round number was chosen.
  std::size_t guessed_bounds = 0;
};

// The built-in key function and ranges that explain nearly all keys of every shard with the fewest
// ranges. Nothing if every rule needs so many that it only lists the keys.
[[nodiscard]] std::optional<KeyFit> fit_keys(KeyType type, const std::vector<KeySample>& samples);

// How many of the keys are on the shard that the fit gives them.
[[nodiscard]] std::size_t keys_explained(const KeyFit& fit, const std::vector<KeySample>& samples);

}  // namespace ballast::plan
