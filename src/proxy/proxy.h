#pragma once

#include <functional>

#include "proxy/options.h"

namespace ballast::proxy {

// Serves until SIGINT or SIGTERM, and then until open transactions have ended. Calls `listening`
// with the port once clients can connect.
void run(const Options& options, const std::function<void(int port)>& listening);

}  // namespace ballast::proxy
