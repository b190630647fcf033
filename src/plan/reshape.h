#pragma once

#include <vector>

#include "core/map.h"
#include "core/settings.h"
#include "core/stats.h"
#include "plan/plan.h"

// Splitting and merging spans. No position changes its owner.
namespace ballast::plan {

// Under the placement "dynamic", the size past which a span is split.
extern const Setting split_size;

// The spans, each cut so that a new one starts at every one of `positions`.
[[nodiscard]] std::vector<Span> split_at(const std::vector<Span>& spans,
                                         std::vector<Position> positions);

// The positions that cut `range` into up to `ways` parts of about equal load. Where there is no
// load, the parts are equally long.
[[nodiscard]] std::vector<Position> even_cuts(Range range, const std::vector<RangeStats>& measured,
                                              Measure measure, std::size_t ways);

// The spans, joined wherever two of one shard meet inside one of `ranges`.
[[nodiscard]] std::vector<Span> merge_within(const std::vector<Span>& spans,
                                             const RangeSet& ranges);

// Whether the fleet's placement says when to split and merge.
[[nodiscard]] bool reshapes(const Settings& settings);

// What that placement asks for. "dynamic" halves spans past split_size, and merges neighbours that
// are together under a quarter of it. "proportional" halves or merges a shard's spans until it has
// partitions_per_shard of them, as far as they touch. Asking again changes nothing.
[[nodiscard]] std::vector<Span> reshape(const std::vector<Span>& spans,
                                        const std::vector<RangeStats>& measured,
                                        const Settings& settings);

}  // namespace ballast::plan
