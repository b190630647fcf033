#pragma once

#include <string>

// The registries of commands and settings, written out for people and for shells.
namespace ballast::cli {

[[nodiscard]] std::string markdown_reference();
[[nodiscard]] std::string man_page();
[[nodiscard]] std::string bash_completion();

}  // namespace ballast::cli
