#pragma once

#include "core/settings.h"

namespace ballast::shard {

// Each lane is a session on each shard of a move.
extern const Setting lanes_setting;

}  // namespace ballast::shard
