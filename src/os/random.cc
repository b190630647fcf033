#include "os/random.h"

#include <fmt/core.h>

#include <random>

namespace ballast::os {

std::int64_t random_number() {
  thread_local std::random_device device;
  return std::uniform_int_distribution<std::int64_t>()(device);
}

std::string random_token() { return fmt::format("{:016x}", random_number()); }

}  // namespace ballast::os
