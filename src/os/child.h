#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

namespace ballast::os {

struct Account {
  uid_t user = 0;
  gid_t group = 0;
};

// A program running beside this one, which never outlives it.
class Child {
 public:
  struct Launch {
    std::vector<std::string> arguments;  // The first is the program's path.
    std::string output;                  // A file for all that it prints. Empty: our stderr.
    int stop_signal = SIGTERM;
    std::optional<Account> account;
  };

  // Call from a thread that lives as long as the child should.
  explicit Child(Launch launch);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  [[nodiscard]] bool running();
  // Says whether it exited with 0. Fails with `interrupted`.
  bool wait();

 private:
  pid_t pid_ = 0;
  int stop_signal_;
  int status_ = 0;
};

}  // namespace ballast::os
