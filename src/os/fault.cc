#include "os/fault.h"

#include <csignal>
#include <cstdlib>
#include <mutex>
#include <tuple>

#include "core/error.h"
#include "core/text.h"
#include "os/log.h"

namespace ballast::os {
namespace {

struct Fault {
  std::string step;
  int signal = 0;
  std::int64_t arrivals_left = 1;
};

std::vector<Fault> read_faults() {
  std::vector<Fault> faults;
  const char* const text = secure_getenv("BALLAST_FAULT");
  for (const std::string& item : split(text == nullptr ? "" : text, ',')) {
    const std::vector<std::string> parts = split(item, ':');
    if (parts.size() < 2 || (parts[1] != "kill" && parts[1] != "stop")) {
      throw Error(ErrorKind::invalid, fmt::format("invalid BALLAST_FAULT \"{}\"", item), "",
                  "Write STEP:kill or STEP:stop, or unset it.");
    }
    faults.push_back({parts[0], parts[1] == "kill" ? SIGKILL : SIGSTOP,
                      parts.size() > 2 ? parse_integer(parts[2]).value_or(1) : 1});
  }
  return faults;
}

}  // namespace

void fault_point(std::string_view step) {
  static std::vector<Fault> faults = read_faults();
  static std::mutex mutex;
  for (Fault& fault : faults) {
    const std::scoped_lock lock(mutex);
    if ((fault.step == step || fault.step == "*") && --fault.arrivals_left == 0) {
      log::warning("fault fired at {}", step);
      std::ignore = std::raise(fault.signal);
    }
  }
}

}  // namespace ballast::os
