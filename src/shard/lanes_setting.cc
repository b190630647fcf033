#include "shard/lanes_setting.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"

namespace ballast::shard {
namespace {

void check_lanes(std::string_view value) {
  if (const std::int64_t count = parse_integer(value).value_or(0); count >= 1 && count <= 64)
    return;
  throw Error(ErrorKind::invalid, fmt::format("invalid value \"{}\"", value), "",
              "Write a number from 1 to 64.");
}

}  // namespace

const Setting lanes_setting{"lanes", "4", check_lanes,
                            "The most chunks that one move works on at once"};

}  // namespace ballast::shard
