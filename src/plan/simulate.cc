#include "plan/simulate.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/error.h"
#include "core/text.h"
#include "plan/plan.h"
#include "plan/reshape.h"
#include "plan/schemes.h"

namespace ballast::plan {
namespace {

using Positions = std::vector<Position>;  // Of the keys, sorted.

constexpr std::int64_t most_shards = 1000;
constexpr std::size_t pieces_per_shard = 500;
// The grain at which each key is placed by itself.
constexpr std::size_t lone_keys = 0;

void require_between(const char* what, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value >= least && value <= most) return;
  throw Error(ErrorKind::invalid, fmt::format("cannot simulate {} {}", format_count(value), what),
              "", fmt::format("Give from {} to {}.", format_count(least), format_count(most)));
}

// A shard is named by its index.
std::vector<Shard> shards(std::int64_t count) {
  std::vector<Shard> all(count);
  for (std::int64_t index = 0; index < count; ++index) all[index].name = std::to_string(index);
  return all;
}

std::size_t owner_in(const Map& map, Position position) {
  return std::stoul(span_at(map, position).shard);
}

// The spans in parts of about `grain` keys, each key weighing one byte.
std::vector<RangeStats> count_keys(const std::vector<Span>& spans, const Positions& keys,
                                   std::size_t grain) {
  std::vector<RangeStats> parts;
  auto key = keys.begin();
  for (const Span& span : spans) {
    parts.push_back({span.range, span.shard});
    for (; key != keys.end() && *key <= span.range.last; ++key) {
      if (parts.back().load.bytes >= std::max(1.0, static_cast<double>(grain)) && *key != key[-1]) {
        parts.back().range.last = *key - 1;
        parts.push_back({{*key, span.range.last}, span.shard});
      }
      ++parts.back().load.bytes;
    }
  }
  return parts;
}

class Simulator {
 public:
  explicit Simulator(const Simulation& simulation) : run_(simulation) {
    const bool integers = std::ranges::all_of(
        run_.keys, [](const std::string& key) { return parse_integer(key).has_value(); });
    function_ = {integers ? KeyType::integer : KeyType::text, run_.hash};
    validate(function_);
    hashes_ = positions(0);
    grain_ = std::max<std::size_t>(1, hashes_.size() / pieces_per_shard / widest());
  }

  [[nodiscard]] Outcome modulo() const {
    return tally("modulo", positions(run_.from * run_.to), [this](Position position) {
      return std::pair(position % run_.from, position % run_.to);
    });
  }

  [[nodiscard]] Outcome jump() const {
    return tally("jump", hashes_, [this](Position position) {
      return std::pair(jump_hash(position, run_.from), jump_hash(position, run_.to));
    });
  }

  [[nodiscard]] Outcome ring() const {
    return between("ring", hashes_, {.spans = first_spans("ring", shards(run_.from), function_)},
                   {.spans = first_spans("ring", shards(run_.to), function_)});
  }

  [[nodiscard]] Outcome fixed() const {
    std::vector<Span> spans;
    spans.reserve(run_.partitions);
    for (Position bucket = 0; bucket < run_.partitions; ++bucket) {
      spans.push_back({{bucket, bucket}, std::to_string(bucket % run_.from)});
    }
    return planned("fixed", positions(run_.partitions), spans, grain_);
  }

  [[nodiscard]] Outcome reshaped(const char* placement) const {
    const std::vector<Span> spans = first_spans(placement, shards(run_.from), function_);
    const Settings settings{{{placement_setting.name, placement},
                             {split_size.name, std::to_string(hashes_.size() / run_.from / 10)}}};
    return planned(placement, hashes_, reshape(spans, count_keys(spans, hashes_, grain_), settings),
                   grain_);
  }

  // Keys in their own order, with an equal run on each shard.
  [[nodiscard]] Outcome ordered(const char* scheme, bool by_key) const {
    const Positions ranks = ranks_of_keys();
    std::vector<Span> spans;
    for (std::int64_t shard = 0; shard < run_.from; ++shard) {
      const Position first = ranks[ranks.size() * shard / run_.from];
      if (!spans.empty() && spans.back().range.first == first) continue;
      if (!spans.empty()) spans.back().range.last = first - 1;
      spans.push_back({{first, max_position}, std::to_string(shard)});
    }
    return planned(scheme, ranks, spans, by_key ? lone_keys : grain_);
  }

 private:
  [[nodiscard]] std::int64_t widest() const { return std::max(run_.from, run_.to); }

  [[nodiscard]] Positions positions(std::int64_t buckets) const {
    const KeyFunction function{function_.type, function_.hash, buckets};
    Positions all;
    all.reserve(run_.keys.size());
    for (const std::string& key : run_.keys) all.push_back(position_of(function, key).value_or(0));
    std::ranges::sort(all);
    return all;
  }

  [[nodiscard]] Positions ranks_of_keys() const {
    Positions ranks;
    if (function_.type == KeyType::integer) {
      for (const std::string& key : run_.keys) ranks.push_back(parse_integer(key).value_or(0));
      std::ranges::sort(ranks);
      return ranks;
    }
    std::vector<std::string_view> sorted(run_.keys.begin(), run_.keys.end());
    std::ranges::sort(sorted);
    for (std::size_t at = 0; at < sorted.size(); ++at) {
      ranks.push_back(at > 0 && sorted[at] == sorted[at - 1] ? ranks.back() : std::ssize(ranks));
    }
    return ranks;
  }

  template <typename Owners>
  Outcome tally(const char* scheme, const Positions& keys, Owners owners) const {
    const std::vector<std::int64_t> zeros(widest());
    Outcome outcome{scheme, 0, 0, zeros, zeros};
    for (const Position position : keys) {
      const auto [before, after] = owners(position);
      ++outcome.before[before];
      ++outcome.after[after];
      outcome.moved += before == after ? 0 : 1;
    }
    for (std::size_t shard = 0; shard < zeros.size(); ++shard) {
      outcome.minimum += std::max<std::int64_t>(0, outcome.before[shard] - outcome.after[shard]);
    }
    outcome.before.resize(run_.from);
    outcome.after.resize(run_.to);
    return outcome;
  }

  Outcome between(const char* scheme, const Positions& keys, const Map& before,
                  const Map& after) const {
    return tally(scheme, keys, [&](Position position) {
      return std::pair(owner_in(before, position), owner_in(after, position));
    });
  }

  Outcome planned(const char* scheme, const Positions& keys, const std::vector<Span>& spans,
                  std::size_t grain) const {
    const Map before{.spans = spans};
    Snapshot snapshot;
    for (const Shard& shard : shards(widest())) {
      snapshot.members.push_back({shard.name, 1, false, std::ssize(snapshot.members) >= run_.to});
    }
    for (const auto& [range, shard, load] : count_keys(spans, keys, grain)) {
      const bool joined =
          grain != lone_keys && span_at(before, range.first).range.first != range.first;
      snapshot.pieces.push_back({range, std::stoi(shard), load, joined});
    }
    std::vector<Span> moved;
    for (const PlannedMove& move : make_plan(snapshot, {.tolerance = 0.02}).moves) {
      for (const Range range : move.slice.ranges.ranges()) moved.push_back({range, move.to});
    }
    std::ranges::sort(moved);
    return tally(scheme, keys, [&](Position position) {
      const auto span = std::ranges::partition_point(
          moved, [position](const Span& it) { return it.range.last < position; });
      const std::size_t owner = owner_in(before, position);
      const bool moves = span != moved.end() && span->range.contains(position);
      return std::pair(owner, moves ? std::stoul(span->shard) : owner);
    });
  }

  const Simulation& run_;
  KeyFunction function_;
  Positions hashes_;
  std::size_t grain_ = 1;
};

double over_mean(std::int64_t count, const std::vector<std::int64_t>& counts) {
  return static_cast<double>(count * std::ssize(counts)) /
         std::accumulate(counts.begin(), counts.end(), 0.0);
}

}  // namespace

double Outcome::fullest() const { return over_mean(std::ranges::max(after), after); }
double Outcome::emptiest() const { return over_mean(std::ranges::min(after), after); }

std::vector<std::string> generated_keys(std::int64_t count) {
  require_between("keys", count, 1, most_simulated_keys);
  std::vector<std::string> keys;
  keys.reserve(count);
  for (std::int64_t key = 1; key <= count; ++key) keys.push_back(std::to_string(key));
  return keys;
}

std::vector<Outcome> simulate(const Simulation& simulation) {
  require_between("shards", simulation.from, 1, most_shards);
  require_between("shards", simulation.to, 1, most_shards);
  require_between("partitions", simulation.partitions, std::max(simulation.from, simulation.to),
                  1 << 20);
  require_between("keys", std::ssize(simulation.keys), 1, most_simulated_keys);
  const Simulator simulator(simulation);
  return {simulator.modulo(),
          simulator.fixed(),
          simulator.ring(),
          simulator.jump(),
          simulator.reshaped("dynamic"),
          simulator.reshaped("proportional"),
          simulator.ordered("ranges", false),
          simulator.ordered("directory", true)};
}

nlohmann::ordered_json to_json(const Simulation& simulation, const std::vector<Outcome>& outcomes) {
  auto schemes = nlohmann::ordered_json::array();
  for (const Outcome& outcome : outcomes) {
    schemes.push_back({{"scheme", outcome.scheme},
                       {"moved", outcome.moved},
                       {"minimum", outcome.minimum},
                       {"waste", outcome.waste()},
                       {"fullest", outcome.fullest()},
                       {"emptiest", outcome.emptiest()},
                       {"before", outcome.before},
                       {"after", outcome.after}});
  }
  return {{"from", simulation.from},
          {"to", simulation.to},
          {"keys", simulation.keys.size()},
          {"schemes", std::move(schemes)}};
}

}  // namespace ballast::plan
