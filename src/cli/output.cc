#include "cli/output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/text.h"

namespace ballast::cli {
namespace {

void print_json(const Json& json) {
  std::cout << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
}

std::size_t width_of(const std::string& cell) {
  return std::count_if(cell.begin(), cell.end(),
                       [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

bool is_quantity(const std::string& cell) {
  return cell.empty() || (cell.find_first_of("0123456789+-~") == 0 &&
                          cell.find("..") == std::string::npos && cell.size() < 16);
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
  std::vector<std::size_t> widths;
  std::vector<bool> numeric;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    numeric.resize(widths.size(), true);
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(row[column]));
      if (&row != rows.data() && !is_quantity(row[column])) numeric[column] = false;
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      line += (numeric[column] ? padding + row[column] : row[column] + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    table += line + '\n';
  }
  return table;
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
