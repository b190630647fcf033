#pragma once

#include "move/capture.h"

// Capture through a logical replication slot.
namespace ballast::move {

std::unique_ptr<Capture> start_slot(const Legs& legs);
std::unique_ptr<Capture> resume_slot(const Legs& legs, pg::Lsn applied);

}  // namespace ballast::move
