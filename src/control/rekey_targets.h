#pragma once

#include <functional>
#include <vector>

#include "catalog/rekeys.h"

namespace ballast::control {

// Checks that the rekey is possible, calls `confirm`, and makes each new shard ready: with the old
// shards' schema and reference rows, fenced, and owning nothing. Sets the new fleet's id. Safe to
// call again. Fails with `refused`, listing the obstacles.
void furnish_rekey(catalog::Rekey& rekey, std::vector<pg::Connection>& old_shards,
                   const std::function<void()>& confirm);

// Fails with `refused` unless both shard the same tables, and have the same reference tables.
void require_same_tables(const Fleet& before, const Fleet& after);

}  // namespace ballast::control
