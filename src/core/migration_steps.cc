// Alone in its file, so that a test can link the program with steps of its own.
#include "core/formats.h"

namespace ballast {

std::vector<std::string> migration_steps(Schema schema) {
  const std::vector<std::string> of_catalog{
#include "embedded/catalog_steps.inc"
  };
  const std::vector<std::string> of_shard{
#include "embedded/shard_steps.inc"
  };
  return schema == Schema::catalog ? of_catalog : of_shard;
}

}  // namespace ballast
