#pragma once

#include "move/capture.h"

// Capture through triggers that queue row identities, where wal_level is not logical.
namespace ballast::move {

std::unique_ptr<Capture> start_queue(Job& job, const std::vector<MovingTable>& tables);
std::unique_ptr<Capture> resume_queue(Job& job);
void drop_queue(Job& job);

}  // namespace ballast::move
