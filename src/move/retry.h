#pragma once

#include <functional>

#include "move/job.h"

namespace ballast::move {

// Runs `attempt` under new claims until it returns. Starts over after Restart, and for retry_limit
// after a failure that may pass. An attempt may take finished jobs out of the convoy.
void keep_trying(const Convoy& convoy, const std::function<void()>& attempt);

}  // namespace ballast::move
