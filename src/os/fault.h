#pragma once

#include <string_view>

namespace ballast::os {

// Names a step at which a crash can be rehearsed. BALLAST_FAULT holds items "STEP:ACTION[:N]" with
// commas between them. At the Nth arrival (the first by default) at STEP, or at any step for "*",
// the process prints "fault fired at STEP" and then kills itself ("kill") or freezes until SIGCONT
// ("stop").
void fault_point(std::string_view step);

}  // namespace ballast::os
