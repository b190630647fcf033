#include "move/router_wait.h"

#include <fmt/core.h>

#include "catalog/routers.h"
#include "os/interrupt.h"

namespace ballast::move {

void wait_for_routers(Job& job, const std::function<void()>& meanwhile) {
  const auto deadline = after(job.wait_limit());
  while (const auto reason = catalog::holds_cutover(catalog::load_routers(job.catalog()),
                                                    job.settings(), job.move())) {
    if (Clock::now() >= deadline) {
      throw Error(
          ErrorKind::timed_out,
          fmt::format("move {} cannot switch yet: {}", job.move().id, *reason),
          "Nothing is lost, and the owner still serves the rows.",
          fmt::format("Start that router, then run \"ballast cutover {}\".", job.move().id));
    }
    job.set_waiting(*reason);
    meanwhile();
    os::sleep_for(Seconds(0.05));
  }
  job.set_waiting("");
}

}  // namespace ballast::move
