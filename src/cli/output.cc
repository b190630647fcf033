#include "cli/output.h"

#include <unistd.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/layout.h"
#include "core/text.h"
#include "os/terminal.h"

namespace ballast::cli {
namespace {

void print_json(const Json& json) {
  std::cout << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
}

}  // namespace

void print_result(const Arguments& arguments, const Json& json, const std::string& text) {
  if (arguments.has("--json")) {
    print_json(json);
  } else {
    std::cout << text << (text.empty() || text.ends_with('\n') ? "" : "\n") << std::flush;
  }
}

void print_error(const Error& error, bool json) {
  std::cerr << "ballast: error: " << error.what() << '\n';
  if (!error.detail().empty()) std::cerr << "detail: " << error.detail() << '\n';
  if (!error.hint().empty()) std::cerr << "hint: " << error.hint() << '\n';
  if (json) {
    print_json({{"error",
                 {{"message", error.what()}, {"detail", error.detail()}, {"hint", error.hint()}}}});
  }
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  return lay_out_table(rows, os::terminal_width());
}

void confirm(const Arguments& arguments, const std::string& question) {
  if (arguments.has("--yes")) return;
  if (isatty(STDIN_FILENO) == 0) {
    throw Error(ErrorKind::refused, "this command needs confirmation, and there is no terminal",
                question, "Run it again with --yes.");
  }
  std::cerr << question << " [y/N] " << std::flush;
  std::string line;
  std::getline(std::cin, line);
  const std::string answer = to_lower(trim(line));
  if (answer != "y" && answer != "yes")
    throw Error(ErrorKind::refused, "cancelled; nothing changed");
}

}  // namespace ballast::cli
