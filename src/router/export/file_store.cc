#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>

#include "core/error.h"
#include "os/file.h"
#include "os/random.h"
#include "router/export/store.h"

namespace ballast::router {
namespace {

void replace_file(const std::string& path, const std::string& text) {
  const std::string draft = fmt::format("{}.{}.tmp", path, os::random_token());
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(draft.c_str(), "wx"),
                                                             std::fclose);
  if (file && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
      std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string reason = std::generic_category().message(errno);
  std::remove(draft.c_str());
  throw Error(ErrorKind::invalid, fmt::format("could not write \"{}\"", path), reason + ".",
              "Name a file in a folder that you may write to.");
}

}  // namespace

Store file_store(const std::string& path) {
  // Renaming onto a device or a pipe would replace it.
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
    throw Error(ErrorKind::invalid, fmt::format("\"{}\" is not a regular file", path), "",
                "Leave out --out to print the map.");
  }
  return {fmt::format("\"{}\"", path), [path = std::filesystem::weakly_canonical(path).string()](
                                           std::int64_t version, const std::string& document) {
            if (!std::filesystem::exists(path) || os::read_file(path) != document + "\n")
              replace_file(path, document + "\n");
            return version;
          }};
}

}  // namespace ballast::router
