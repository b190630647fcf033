#pragma once

#include <functional>

#include "move/job.h"

namespace ballast::move {

// Calls `attempt` under a fresh claim until it returns. Lost connections, lock waits and restarts
// are tried again, until they have kept the job from getting anywhere for retry_limit. Whatever
// ends it is recorded with the move.
void keep_trying(Job& job, const std::function<void()>& attempt);

}  // namespace ballast::move
