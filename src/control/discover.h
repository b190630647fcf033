#pragma once

#include <string>
#include <vector>

namespace ballast::control {

struct Draft {
  bool fits = false;  // Otherwise the key function and the owners are left for the operator.
  std::vector<std::string> evidence;  // Sentences.
  std::string toml;                   // Has the evidence as comments, and no password.
};

// Drafts ballast.toml from the schemas of these databases and samples of their rows. Only reads.
[[nodiscard]] Draft discover(const std::vector<std::string>& urls);

}  // namespace ballast::control
