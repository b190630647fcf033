#pragma once

#include <cstddef>
#include <string>

#include "core/units.h"

namespace ballast::proxy {

struct Options {
  std::string catalog_url;
  std::string name = "proxy";  // As a router.
  std::string host = "127.0.0.1";
  std::string port = "6432";

  std::string auth_file;
  bool trust = false;  // Clients give no password.
  std::string certificate_file;
  std::string key_file;
  bool require_tls = false;

  std::size_t threads = 1;
  std::size_t pool_size = 20;  // For each user and shard.
  std::size_t most_clients = 10'000;
  std::size_t longest_message = std::size_t{64} << 20;
  Seconds idle_limit{8 * 3600};
  Seconds transaction_idle_limit{600};
  Seconds pool_wait{60};
  Seconds drain_limit{30};

  bool heat = true;
  Seconds cache_for{0};  // How long a hot key's read may be served again.
};

}  // namespace ballast::proxy
