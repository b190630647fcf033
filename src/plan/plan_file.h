#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "plan/plan.h"

// A plan as JSON: what `plan --json` prints is also what `plan --out` saves.
namespace ballast::plan {

inline constexpr int plan_format = 1;

// Equal for plans that do the same to the same map.
[[nodiscard]] std::string plan_id(const Plan& plan);

[[nodiscard]] nlohmann::ordered_json to_json(const Plan& plan);
[[nodiscard]] nlohmann::ordered_json to_json(const Load& load);
[[nodiscard]] std::string to_document(const Plan& plan);

// Reads what applying a plan needs: all but its balance, limits and notes. Fails with `invalid`,
// or with `refused` for a newer format.
[[nodiscard]] Plan read_plan(std::string_view text, const std::string& source);

}  // namespace ballast::plan
