#pragma once

#include "move/course.h"

namespace ballast::move {

// Each old shard leads a convoy to all the new ones, on a thread of its own, and all switch at
// once.
[[nodiscard]] std::unique_ptr<Course> rekey_course(std::size_t convoys);

}  // namespace ballast::move
