#include "os/file.h"

#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <memory>
#include <system_error>

#include "core/error.h"

namespace ballast::os {
namespace {

constexpr std::size_t most_megabytes = 256;

}  // namespace

std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  std::string text;
  std::array<char, 65536> block{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (text.size() > most_megabytes << 20U) {
      throw Error(ErrorKind::invalid,
                  fmt::format("\"{}\" is larger than {} MB", path, most_megabytes), "",
                  "Check that it is the right file.");
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw Error(ErrorKind::invalid, fmt::format("could not read \"{}\"", path),
                std::generic_category().message(errno) + ".", "Check the path.");
  }
  return text;
}

}  // namespace ballast::os
