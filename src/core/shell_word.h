#pragma once

#include <string>

namespace ballast {

// The name as one word of a command that a person will paste into a shell.
[[nodiscard]] std::string shell_word(const std::string& name);

}  // namespace ballast
