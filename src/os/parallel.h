#pragma once

#include <cstddef>
#include <functional>

namespace ballast::os {

// Calls work(0) to work(count - 1) on up to `threads` threads, and waits for them. After a failure
// no further call starts, and the first failure is thrown again.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                 std::size_t threads = 32);

}  // namespace ballast::os
