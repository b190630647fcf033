#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace ballast::cli {

inline constexpr const char* program_summary = "Rebalances PostgreSQL shards while traffic runs";

[[nodiscard]] std::vector<Option> common_options();

// False for a positional argument.
[[nodiscard]] inline bool is_named(const Option& option) { return option.name.starts_with('-'); }

// "--to VALUE", "--yes", "RANGE...".
[[nodiscard]] std::string spelling(const Option& option);

// "ballast move [RANGE...] --to VALUE [OPTIONS]".
[[nodiscard]] std::string usage(const Command& command);

// What --help prints for a command, for a group such as "shard", or with "" for the program.
[[nodiscard]] std::string help_text(const std::string& name, std::size_t width);

}  // namespace ballast::cli
