#pragma once

#include <string>

#include "plan/plan.h"

namespace ballast::cli {

// Moves, balance before and after, and totals. Long lists are cut short.
[[nodiscard]] std::string plan_text(const plan::Plan& plan);

// "3 moves of 1.2 GB"
[[nodiscard]] std::string plan_size(std::size_t moves, double bytes);

}  // namespace ballast::cli
