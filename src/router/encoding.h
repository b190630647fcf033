#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ballast::router {

[[nodiscard]] std::string to_hex(std::string_view bytes);
[[nodiscard]] std::string to_base64(std::string_view bytes);
[[nodiscard]] std::optional<std::string> from_base64(std::string_view text);

}  // namespace ballast::router
