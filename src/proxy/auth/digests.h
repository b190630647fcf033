#pragma once

#include <string>
#include <string_view>

// OpenSSL's primitives, on strings of bytes.
namespace ballast::proxy {

[[nodiscard]] std::string sha256(std::string_view data);
[[nodiscard]] std::string hmac_sha256(std::string_view key, std::string_view data);
[[nodiscard]] std::string md5_hex(std::string_view data);
[[nodiscard]] std::string random_bytes(std::size_t count);
// Takes the same time wherever they differ.
[[nodiscard]] bool same_secret(std::string_view left, std::string_view right);

}  // namespace ballast::proxy
