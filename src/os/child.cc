#include "os/child.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>

#include "os/interrupt.h"

namespace ballast::os {
namespace {

// Runs between fork and exec, so it allocates nothing.
[[noreturn]] void become(const Child::Launch& launch, char* const* arguments, pid_t parent) {
  const int output = launch.output.empty() ? STDERR_FILENO
                                           : open(launch.output.c_str(),
                                                  O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  // In a group of its own, it does not hear Ctrl-C, and so is stopped in the right order.
  bool ready = setpgid(0, 0) == 0 && dup2(output, STDOUT_FILENO) >= 0 &&
               dup2(output, STDERR_FILENO) >= 0 && chdir("/") == 0;
  if (launch.account) {
    ready = ready && setgroups(0, nullptr) == 0 && setgid(launch.account->group) == 0 &&
            setuid(launch.account->user) == 0;
  }
  if (ready && prctl(PR_SET_PDEATHSIG, launch.stop_signal) == 0 && getppid() == parent)
    execv(arguments[0], arguments);
  _exit(127);
}

}  // namespace

Child::Child(Launch launch) : stop_signal_(launch.stop_signal) {
  std::vector<char*> arguments;
  arguments.reserve(launch.arguments.size() + 1);
  for (std::string& argument : launch.arguments) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ == 0) become(launch, arguments.data(), parent);
  if (pid_ < 0)
    throw std::system_error(errno, std::generic_category(),
                            "could not start " + launch.arguments[0]);
}

Child::~Child() {
  if (!running()) return;
  kill(pid_, stop_signal_);
  while (waitpid(pid_, &status_, 0) < 0 && errno == EINTR) {
  }
}

bool Child::running() {
  if (pid_ > 0 && waitpid(pid_, &status_, WNOHANG) != 0) pid_ = 0;
  return pid_ > 0;
}

bool Child::wait() {
  while (running()) sleep_for(Seconds(0.005));
  return status_ == 0;
}

}  // namespace ballast::os
