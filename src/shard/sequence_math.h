#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

// Which values two sequences can share, and where to put one so that they share none.
namespace ballast::shard {

// A sequence as one server has it.
struct Sequence {
  std::string name;  // Quoted and qualified.
  std::int64_t last_value = 1;
  bool called = false;  // Otherwise `last_value` is yet to be issued.
  std::int64_t increment = 1;
  std::int64_t start = 1;
  std::int64_t min = 1;
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
  std::int64_t cache = 1;
  bool cycles = false;

  [[nodiscard]] bool ascending() const { return increment > 0; }
  // Its bound, once it is exhausted.
  [[nodiscard]] std::int64_t next() const;
};

// Their strides never meet.
[[nodiscard]] bool interleaved(const Sequence& one, const Sequence& other);

// Their definitions give each a window of its own, or they are further apart than use explains.
[[nodiscard]] bool windowed(const Sequence& one, const Sequence& other);

// The last value that `sequence` must be able to issue without meeting one of `other`'s, for the
// two to count as apart. Nothing if `other` itself stands in the way.
[[nodiscard]] std::optional<std::int64_t> clear_run(const Sequence& sequence,
                                                    const Sequence& other);

// The first value of `target`'s stride that it has not issued, and that lies past `source`'s by
// some headroom. Nothing if its bounds leave no room.
[[nodiscard]] std::optional<std::int64_t> value_ahead(const Sequence& target,
                                                      const Sequence& source);

// A first value for a new shard's copy of these sequences that lies past all of them, on a stride
// that none of them meets. Nothing if every residue is taken.
[[nodiscard]] std::optional<std::int64_t> free_residue(const std::vector<Sequence>& taken);

// A round first value far above all of these 64-bit sequences, if there is room for one.
[[nodiscard]] std::optional<std::int64_t> free_window(const std::vector<Sequence>& taken);

}  // namespace ballast::shard
