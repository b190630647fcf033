#include "cli/command.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"

namespace ballast::cli {
namespace {

std::map<std::string, Command>& registry() {
  static std::map<std::string, Command> all;
  return all;
}

template <typename Number>
std::optional<Number> number(const Arguments& arguments, const std::string& name,
                             std::optional<Number> (*parse)(std::string_view), const char* hint) {
  if (!arguments.has(name)) return std::nullopt;
  if (const auto value = parse(arguments.text(name))) return value;
  throw Error(ErrorKind::invalid, fmt::format("invalid {} \"{}\"", name, arguments.text(name)), "",
              hint);
}

}  // namespace

std::vector<std::string> Arguments::values(const std::string& name) const {
  return has(name) ? given.at(name) : std::vector<std::string>();
}

std::optional<std::string> Arguments::value(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  return given.at(name).back();
}

std::string Arguments::text(const std::string& name) const { return value(name).value_or(""); }

std::optional<std::int64_t> Arguments::integer(const std::string& name) const {
  return number(*this, name, parse_integer, "Write a whole number.");
}

std::optional<double> Arguments::real(const std::string& name) const {
  return number(*this, name, parse_real, "Write a number, such as 0.1.");
}

Registration::Registration(Command command) {
  const std::string name = command.name;
  registry().emplace(name, std::move(command));
}

const std::map<std::string, Command>& commands() { return registry(); }

}  // namespace ballast::cli
