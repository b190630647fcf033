#pragma once

#include "move/capture.h"

// For an offline move: the slice refuses writes, so there is no change to capture.
namespace ballast::move {

std::unique_ptr<Capture> start_freeze(Job& job, const std::vector<MovingTable>& tables);
// The source's layout shows whether the triggers have been in place all along.
std::unique_ptr<Capture> resume_freeze();

}  // namespace ballast::move
