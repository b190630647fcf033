#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/units.h"

namespace ballast::proxy {

// Listens on every address of a host.
class Listener {
 public:
  // Fails with `invalid`.
  Listener(const std::string& host, const std::string& port);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() { close(); }

  [[nodiscard]] int port() const { return port_; }
  [[nodiscard]] bool loopback_only() const { return loopback_only_; }
  // A new connection's descriptor, non-blocking, waiting up to `limit` for one.
  [[nodiscard]] std::optional<int> accept(Seconds limit);
  void close();

 private:
  std::vector<int> descriptors_;
  int port_ = 0;
  bool loopback_only_ = true;
};

}  // namespace ballast::proxy
