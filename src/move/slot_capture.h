#pragma once

#include "move/capture.h"

// Capture through a logical replication slot.
namespace ballast::move {

std::unique_ptr<Capture> start_slot(Job& job, const std::vector<MovingTable>& tables);
std::unique_ptr<Capture> resume_slot(Job& job, const std::vector<MovingTable>& tables,
                                     pg::Lsn applied);

}  // namespace ballast::move
