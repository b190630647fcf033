#include "os/program.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <memory>
#include <system_error>

#include "core/error.h"
#include "core/text.h"
#include "os/interrupt.h"

namespace ballast::os {
namespace {

constexpr Seconds poll_step(0.005);

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// Unlike a pipe, a file never makes either side wait for the other.
File file_holding(const std::string& text) {
  File file(fdopen(memfd_create("ballast", MFD_CLOEXEC), "w+"), std::fclose);
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      std::fseek(file.get(), 0, SEEK_SET) != 0) {
    throw std::system_error(errno, std::generic_category(), "could not make a file in memory");
  }
  return file;
}

std::string contents(const File& file) {
  const int descriptor = fileno(file.get());
  std::string text(lseek(descriptor, 0, SEEK_END), '\0');
  text.resize(std::max<ssize_t>(0, pread(descriptor, text.data(), text.size(), 0)));
  return text;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

int wait_for(pid_t child) {
  int status = 0;
  try {
    while (waitpid(child, &status, WNOHANG) == 0) sleep_for(poll_step);
  } catch (const Error&) {
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    throw;
  }
  return status;
}

}  // namespace

std::string run_program(const Invocation& invocation) {
  std::vector<std::string> arguments = invocation.arguments;
  std::vector<std::string> environment;
  environment.reserve(invocation.environment.size());
  for (const auto& [name, value] : invocation.environment) {
    environment.push_back(join({name, value}, "="));
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!invocation.environment.contains(text.substr(0, text.find('='))))
      environment.push_back(text);
  }
  const std::array<File, 4> files = {file_holding(invocation.input), file_holding(""),
                                     file_holding(""), file_holding(invocation.attachment)};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (std::size_t number = 0; number < files.size(); ++number) {
    posix_spawn_file_actions_adddup2(&actions, fileno(files.at(number).get()),
                                     static_cast<int>(number));
  }
  pid_t child = 0;
  const int failure = posix_spawn(&child, arguments.front().c_str(), &actions, nullptr,
                                  pointers_to(arguments).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw Error(ErrorKind::database, "could not run " + arguments.front(),
                std::generic_category().message(failure) + ".");
  }
  if (wait_for(child) != 0) {
    throw_if_interrupted();
    throw Error(ErrorKind::database, arguments.front() + " failed",
                std::string(trim(contents(files[STDERR_FILENO]))));
  }
  return contents(files[STDOUT_FILENO]);
}

}  // namespace ballast::os
