#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "cli/command.h"
#include "core/error.h"

namespace ballast::cli {

using Json = nlohmann::ordered_json;

// Prints a command's result on stdout: `json` under --json, otherwise `text`.
void print_result(const Arguments& arguments, const Json& json, const std::string& text);

// Prints message, detail and hint on stderr; under --json also {"error": ...} on stdout.
void print_error(const Error& error, bool json);

// Lines up rows under the first, which is the header. Columns of numbers align to the right.
[[nodiscard]] std::string format_table(const std::vector<std::vector<std::string>>& rows);

// Returns if --yes was given or the user agrees. Otherwise fails with `refused`.
void confirm(const Arguments& arguments, const std::string& question);

}  // namespace ballast::cli
