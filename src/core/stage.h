#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ballast {

// | stage     | true on entry                        | takes writes    | on failure            |
// | planned   | the catalog has the move             | source          | start again           |
// | copying   | the slice is fixed, routers are told | source          | go on from the chunks |
// | verifying | every chunk is recorded              | source          | prove again           |
// | ready     | a clean proof is recorded            | source          | catch up              |
// | switching | routers guard the slice              | nobody, briefly | publish, or go back   |
// | switched  | the map names the target             | target          | forward only          |
// | cleaning  | every gate of cleanup was open       | target          | delete the rest       |
// | aborting  | the map will never name the target   | source          | undo the rest         |
enum class Stage : std::uint8_t {
  planned,
  copying,
  verifying,
  ready,
  switching,
  switched,
  cleaning,
  done,
  aborting,
  aborted,
};

[[nodiscard]] std::string to_string(Stage stage);
[[nodiscard]] Stage parse_stage(std::string_view name);

[[nodiscard]] bool may_follow(Stage from, Stage to);

// The move may still switch, or be aborted.
[[nodiscard]] inline bool before_switch(Stage stage) { return stage <= Stage::switching; }
// The map has named the target.
[[nodiscard]] inline bool published(Stage stage) {
  return stage >= Stage::switched && stage <= Stage::done;
}
// The move has begun, and has neither switched nor been undone.
[[nodiscard]] inline bool under_way(Stage stage) {
  return (stage != Stage::planned && before_switch(stage)) || stage == Stage::aborting;
}

}  // namespace ballast
