#pragma once

#include <string>
#include <vector>

#include "cli/output.h"
#include "control/survey.h"

// What the commands that change a fleet's shards and tables print alike.
namespace ballast::cli {

// The arguments must outlive the result.
[[nodiscard]] control::Confirm asking(const Arguments& arguments);

[[nodiscard]] std::string strays_text(const std::vector<shard::Strays>& all);
[[nodiscard]] Json strays_json(const std::vector<shard::Strays>& all);

}  // namespace ballast::cli
