#pragma once

#include <string>

namespace ballast::os {

// The whole of a file or pipe. Fails with `invalid` if it cannot be read or passes 256 MB.
[[nodiscard]] std::string read_file(const std::string& path);

}  // namespace ballast::os
