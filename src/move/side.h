#pragma once

#include <cstdint>
#include <functional>

#include "os/parallel.h"

namespace ballast::move {

enum class Side : std::uint8_t { source, target };

// Both at once.
inline void on_both_sides(const std::function<void(Side)>& work) {
  os::in_parallel(2, [&work](std::size_t index) { work(static_cast<Side>(index)); });
}

}  // namespace ballast::move
