#pragma once

#include "move/job.h"

// The two ways in which a move ends. Each is safe to run again.
namespace ballast::move {

// After the map has named the target: sees to it that the target owns the slice, durably, and
// removes what the move no longer needs.
void hand_over(Job& job);

// After `aborting` is committed: gives the slice back to the source, removes all that the move
// created, and enters `aborted`.
void undo(Job& job);

// For a move whose source has given the slice up, while the map does not say so: gives it back to
// the source. The new claim has made sure that no earlier worker can publish the map any more.
void take_back_switch(Job& job);

}  // namespace ballast::move
