#include "move/retry.h"

#include <fmt/core.h>

#include <algorithm>

#include "move/settings.h"
#include "os/interrupt.h"
#include "os/log.h"

namespace ballast::move {
namespace {

constexpr int most_restarts = 100;
constexpr Seconds healthy_attempt(30);  // Longer than any one statement waits for a lock.

// A timeout without a SQLSTATE is one of ballast's own waits, which has had its full time.
bool may_pass(const Error& error) {
  return error.kind() == ErrorKind::connection_lost ||
         (error.kind() == ErrorKind::timed_out && !error.sqlstate().empty());
}

void record(const Convoy& convoy, const Error& error) {
  if (error.kind() == ErrorKind::superseded) return;
  for (const auto& job : convoy) job->claim().record_error(error.what());
}

}  // namespace

void keep_trying(const Convoy& convoy, const std::function<void()>& attempt) {
  std::int64_t progress = -1;
  Clock::time_point give_up;
  Seconds pause{};
  std::string last_message;
  for (int restarts = 0;;) {
    const auto began = Clock::now();
    try {
      std::ranges::for_each(convoy, &Job::begin_attempt);
      attempt();
      return;
    } catch (const Error& error) {
      std::ranges::for_each(convoy, &Job::end_attempt);
      Job& job = *convoy.front();
      const bool ownerless = std::ranges::any_of(convoy, &Job::ownerless);
      if (dynamic_cast<const Restart*>(&error) != nullptr && ++restarts <= most_restarts) {
        log::debug("move {}: starting over: {}", job.move().id, error.what());
        continue;
      }
      if (std::exchange(progress, job.progress()) != job.progress() ||
          Clock::now() - began > healthy_attempt + job.wait_limit() * 2) {
        give_up = after(job.settings().duration(setting::retry_limit));
        pause = Seconds(0.02);
      }
      const bool worth_it = may_pass(error) && Clock::now() < give_up;
      // Nobody can write an ownerless slice, so that is never left to wait for a person.
      if (!worth_it && !(ownerless && error.transient())) {
        record(convoy, error);
        throw;
      }
      if (std::exchange(last_message, error.what()) != error.what()) {
        log::warning("move {}: {}; trying again", job.move().id, error.what());
      }
      job.set_waiting(fmt::format("trying again: {}", error.what()));
      os::sleep_for(pause);
      pause = std::min(pause * 2, Seconds(ownerless ? 0.25 : 2));
    }
  }
}

}  // namespace ballast::move
