#pragma once

#include <cstddef>
#include <optional>

namespace ballast::os {

// Whether the descriptor leads to a terminal that can move its cursor.
[[nodiscard]] bool is_screen(int descriptor);

// The columns of stdout, or nothing if it is a pipe or a file.
[[nodiscard]] std::optional<std::size_t> terminal_width();

}  // namespace ballast::os
