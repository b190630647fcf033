#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/help.h"
#include "cli/output.h"
#include "cli/reference.h"

namespace ballast::cli {
namespace {

Json options_json(const std::vector<Option>& options) {
  Json json = Json::object();
  for (const Option& option : options) json[option.name] = option.help;
  return json;
}

std::string text_in(const std::string& format) {
  if (format == "markdown") return markdown_reference();
  if (format == "man") return man_page();
  if (format == "bash") return bash_completion();
  throw Error(ErrorKind::invalid, fmt::format("unknown format \"{}\"", format), "",
              "Write markdown, man or bash.");
}

int print_reference(const Arguments& arguments) {
  Json json{{"options", options_json(common_options())}};
  for (const auto& [name, command] : commands()) {
    json["commands"][name] = {{"summary", command.summary},
                              {"example", command.example},
                              {"options", options_json(command.options)}};
  }
  print_result(arguments, json, text_in(arguments.value("FORMAT").value_or("markdown")));
  return 0;
}

const Registration reference_command(
    {"reference",
     "Print every command and setting as a manual, or as shell completion",
     "ballast reference bash > ballast.bash",
     {{"FORMAT", Option::Kind::optional, "markdown (the default), man or bash"}},
     print_reference});

}  // namespace
}  // namespace ballast::cli
