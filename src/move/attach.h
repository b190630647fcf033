#pragma once

#include <memory>
#include <vector>

#include "move/capture.h"
#include "move/follower.h"

namespace ballast::move {

// Where an attempt starts from.
struct Attachment {
  std::vector<MovingTable> tables;
  Follower follower;
};

// Arms the fences, and joins the target's record to a running capture: the one given, one left on
// the source, or a new one. It never carries on across a gap: whatever may have been missed is
// recorded as unsure first. Fails with Abandon if a table changed in a way it cannot follow.
Attachment attach(Job& job, std::unique_ptr<Capture>& capture);

// Stores the follower on the target, durably there.
void save_follower(Job& job, const Follower& follower, const std::string& more_statements = {});

}  // namespace ballast::move
