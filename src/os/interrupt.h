#pragma once

#include <stop_token>

#include "core/units.h"

namespace ballast::os {

// After this, the first SIGINT or SIGTERM makes every wait fail with `interrupted`, and a second
// one ends the process at once.
void catch_interrupts();

// False inside an Uninterruptible.
[[nodiscard]] bool interrupted();
void throw_if_interrupted();

// Fails with `interrupted`.
void sleep_for(Seconds time);
// For a background thread, which only its owner stops. False once that has happened.
bool sleep_unless_stopped(const std::stop_token& stop, Seconds time);

// While one lives, its thread finishes what it is doing despite an interrupt.
class Uninterruptible {
 public:
  Uninterruptible();
  ~Uninterruptible();
  Uninterruptible(const Uninterruptible&) = delete;
  Uninterruptible& operator=(const Uninterruptible&) = delete;
};

}  // namespace ballast::os
