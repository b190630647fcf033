#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "control/survey.h"

namespace ballast::control {

struct Migrated {
  std::string what;  // `the catalog`, `shard "a"`.
  std::int64_t from = 0;
  std::int64_t to = 0;
};

// Brings each shard, each of `former_shards` (addresses) and last the catalog to this release's
// format, in one transaction each, and lists those that changed. Safe to call again. Fails with
// `refused`, before any change, for a newer format or an unfinished move.
std::vector<Migrated> migrate(const std::string& catalog_url,
                              const std::vector<std::string>& former_shards,
                              const Confirm& confirm);

}  // namespace ballast::control
