#pragma once

#include <string>

#include "control/service.h"
#include "core/error.h"

// The JSON that the dashboard reads. ui/api.ts has the same shapes.
namespace ballast::web {

[[nodiscard]] std::string state_json(const control::Service::View& view);
// What each placement scheme does when a fleet goes from one number of shards to another.
[[nodiscard]] std::string comparison_json(int from, int to);
[[nodiscard]] std::string error_json(const Error& error);

}  // namespace ballast::web
