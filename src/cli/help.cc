#include "cli/help.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/layout.h"

namespace ballast::cli {
namespace {

using Entries = std::vector<std::pair<std::string, std::string>>;

std::string section(const char* title, const Entries& entries, std::size_t width) {
  if (entries.empty()) return "";
  std::size_t longest = 0;
  for (const auto& [term, meaning] : entries) longest = std::max(longest, term.size());
  std::string text = fmt::format("\n{}:\n", title);
  for (const auto& [term, meaning] : entries) {
    text += 2 * (longest + 4) <= width
                ? wrap(fmt::format("  {:<{}}  ", term, longest), meaning, width)
                : fmt::format("  {}\n{}", term, wrap("      ", meaning, width));
  }
  return text;
}

std::string options_section(const char* title, const std::vector<Option>& options,
                            std::size_t width) {
  Entries entries;
  for (const Option& option : options) entries.emplace_back(spelling(option), option.help);
  return section(title, entries, width);
}

std::string command_help(const Command& command, std::size_t width) {
  // The example stays on one line, so that it can be pasted.
  return wrap("", command.summary + ".", width) + "\n" + wrap("Usage: ", usage(command), width) +
         options_section("Options", command.options, width) +
         options_section("Options of every command", common_options(), width) +
         fmt::format("\nExample:\n  {}\n", command.example);
}

std::string group_help(const std::string& prefix, std::size_t width) {
  Entries entries;
  for (const auto& [name, command] : commands()) {
    if (name.starts_with(prefix)) entries.emplace_back(name.substr(prefix.size()), command.summary);
  }
  return wrap("Usage: ", fmt::format("ballast {}COMMAND [OPTIONS]", prefix), width) +
         section("Commands", entries, width) + "\n" +
         wrap("",
              fmt::format(R"("ballast {}COMMAND --help" has its options and an example.)", prefix),
              width);
}

}  // namespace

std::vector<Option> common_options() {
  return {
      {"--config", Option::Kind::optional, "The config file (default: ./ballast.toml)"},
      {"--catalog", Option::Kind::optional, "The catalog's connection string, in place of a file"},
      {"--json", Option::Kind::flag, "Print the result as JSON"},
      {"--yes", Option::Kind::flag, "Do not ask before changing anything"},
      {"--verbose", Option::Kind::flag, "Log each step"},
  };
}

std::string spelling(const Option& option) {
  const bool takes_value = is_named(option) && option.kind != Option::Kind::flag;
  return option.name + (takes_value ? " VALUE" : "") +
         (option.kind == Option::Kind::repeated ? "..." : "");
}

std::string usage(const Command& command) {
  std::string text = "ballast " + command.name;
  for (const Option& option : command.options) {
    if (option.kind == Option::Kind::required) {
      text += " " + spelling(option);
    } else if (!is_named(option)) {
      text += " [" + spelling(option) + "]";
    }
  }
  return text + " [OPTIONS]";
}

std::string help_text(const std::string& name, std::size_t width) {
  if (commands().contains(name)) return command_help(commands().at(name), width);
  if (!name.empty()) return group_help(name + " ", width);
  return wrap("", fmt::format("{}.", program_summary), width) + "\n" + group_help("", width);
}

}  // namespace ballast::cli
