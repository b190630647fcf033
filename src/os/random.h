#pragma once

#include <cstdint>
#include <string>

namespace ballast::os {

// 63 random bits.
[[nodiscard]] std::int64_t random_number();
// The same, as 16 hex digits.
[[nodiscard]] std::string random_token();

}  // namespace ballast::os
