#pragma once

#include <cstdint>

namespace ballast::move {

enum class Side : std::uint8_t { source, target };

}  // namespace ballast::move
