#pragma once

#include <string>

namespace ballast::cli {

struct ListenAddress {
  std::string host;  // An IPv6 address has no brackets here.
  int port = 0;
};

// "HOST:PORT", or just a port on 127.0.0.1. Fails with `invalid`.
[[nodiscard]] ListenAddress parse_listen_address(const std::string& text);

}  // namespace ballast::cli
