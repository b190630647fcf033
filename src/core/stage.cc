#include "core/stage.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace ballast {
namespace {

constexpr std::array<std::string_view, 10> names{"planned",   "copying",  "verifying", "ready",
                                                 "switching", "switched", "cleaning",  "done",
                                                 "aborting",  "aborted"};

}  // namespace

std::string to_string(Stage stage) { return std::string(names.at(static_cast<size_t>(stage))); }

Stage parse_stage(std::string_view name) {
  const auto* const found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw Error(ErrorKind::invalid, "unknown stage " + std::string(name));
  return static_cast<Stage>(found - names.begin());
}

bool may_follow(Stage from, Stage to) {
  switch (to) {
    case Stage::planned:
      return false;
    case Stage::copying:  // Also going back, when a gap in capture voids the proof.
      return from < Stage::switching;
    case Stage::verifying:
      return from >= Stage::copying && from <= Stage::ready;
    case Stage::ready:
      return from == Stage::verifying || from == Stage::switching;
    case Stage::switching:
      return from == Stage::ready;
    case Stage::switched:
      return from == Stage::switching;
    case Stage::cleaning:
      return from == Stage::switched;
    case Stage::done:  // Straight from `switched` when a later move took the old rows back.
      return from == Stage::cleaning || from == Stage::switched;
    case Stage::aborting:
      return before_switch(from);
    case Stage::aborted:
      return from == Stage::aborting;
  }
  return false;
}

}  // namespace ballast
