#pragma once

#include <memory>

#include "move/course.h"

namespace ballast::move {

// Copies one table into a twin on its own shard, and swaps the two. Ownership never changes, and
// the shard alone decides whether the swap has happened: the catalog follows it.
[[nodiscard]] std::unique_ptr<Course> rebuild_course();

}  // namespace ballast::move
