#pragma once

#include <functional>
#include <string>
#include <vector>

#include "router/export/store.h"

namespace ballast::router {

// Puts the map in force, with the key function and the shards' addresses, in every store as JSON,
// and then calls `exported`. With `follow` it does so for each new version until it is interrupted,
// and outlasts the failures that come after the first export.
void export_map(
    const std::string& catalog_url, const std::vector<Store>& stores, bool follow,
    const std::function<void(std::int64_t version, const std::string& document)>& exported);

}  // namespace ballast::router
