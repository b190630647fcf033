#include "cli/listen_address.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"

namespace ballast::cli {

ListenAddress parse_listen_address(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  const std::int64_t port = parse_integer(text.substr(colon + 1)).value_or(-1);
  if (port < 0 || port > 65535) {
    throw Error(ErrorKind::invalid, fmt::format("invalid address \"{}\"", text), "",
                "Write HOST:PORT, such as 127.0.0.1:8432.");
  }
  std::string host = colon == std::string::npos ? "" : text.substr(0, colon);
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  return {host.empty() ? "127.0.0.1" : host, static_cast<int>(port)};
}

}  // namespace ballast::cli
