#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ballast::cli {

struct Option {
  enum class Kind : std::uint8_t {
    flag,
    optional,  // At most one value.
    required,  // Exactly one value.
    repeated,  // Any number of values.
  };

  std::string name;  // "--max-rate", or "MOVE" for a positional argument.
  Kind kind = Kind::flag;
  std::string help;
};

// What the user typed, by option name. Every command has --config, --catalog, --json and --yes.
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;

  [[nodiscard]] bool has(const std::string& name) const { return given.contains(name); }
  [[nodiscard]] std::vector<std::string> values(const std::string& name) const;
  [[nodiscard]] std::optional<std::string> value(const std::string& name) const;
  // For a required option; otherwise empty when absent.
  [[nodiscard]] std::string text(const std::string& name) const;
  // These fail with `invalid`, naming the option.
  [[nodiscard]] std::optional<std::int64_t> integer(const std::string& name) const;
  [[nodiscard]] std::optional<double> real(const std::string& name) const;
};

struct Command {
  std::string name;  // "plan", or "shard add" for a command in a group.
  std::string summary;
  std::string example;
  std::vector<Option> options;
  int (*run)(const Arguments&) = nullptr;  // Gives the exit status, or throws an Error.
};

// Define one as a constant beside each command.
struct Registration {
  explicit Registration(Command command);
};

// Sorted by name.
[[nodiscard]] const std::map<std::string, Command>& commands();

}  // namespace ballast::cli
