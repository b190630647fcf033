#pragma once

#include <map>
#include <string>
#include <vector>

namespace ballast::os {

struct Invocation {
  std::vector<std::string> arguments;  // The first is the program's path. No shell sees them.
  std::map<std::string, std::string> environment;  // On top of this process's.
  std::string input;
  std::string attachment;  // The program may read it as `attachment_path`.
};
inline constexpr const char* attachment_path = "/dev/fd/3";

// Runs a program to its end, and gives what it printed. Fails with `database`, quoting its errors,
// unless it exits 0.
std::string run_program(const Invocation& invocation);

}  // namespace ballast::os
