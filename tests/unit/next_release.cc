// Linked in place of core/migration_steps.cc, this makes a later release of the program. Its steps
// are the files catalog.1, catalog.2, ... and shard.1, ... in the folder where it runs.
#include <filesystem>

#include "core/formats.h"
#include "os/file.h"

namespace ballast {

std::vector<std::string> migration_steps(Schema schema) {
  std::vector<std::string> steps;
  for (;;) {
    const std::string path =
        (schema == Schema::catalog ? "catalog." : "shard.") + std::to_string(steps.size() + 1);
    if (!std::filesystem::exists(path)) return steps;
    steps.push_back(os::read_file(path));
  }
}

}  // namespace ballast
