#pragma once

#include <string>

#include "control/service.h"

namespace ballast::web {

// In Prometheus's text format.
[[nodiscard]] std::string metrics_text(const control::Service::View& view);

}  // namespace ballast::web
