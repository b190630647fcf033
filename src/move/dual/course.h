#pragma once

#include "move/course.h"

namespace ballast::move {

// For an application that writes the slice to both shards. The move's details are the name of the
// column that orders each row's versions.
[[nodiscard]] std::unique_ptr<Course> dual_write_course();

}  // namespace ballast::move
