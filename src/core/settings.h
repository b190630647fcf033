#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/units.h"

namespace ballast {

// A name that `ballast config set` accepts. Define each as a constant beside the code that reads
// it; that registers it.
struct Setting {
  using Check = void (*)(std::string_view value);  // Fails with `invalid`.

  Setting(const char* name, const char* fallback, Check check, const char* help);

  static void duration(std::string_view value);
  static void bytes(std::string_view value);
  static void rate(std::string_view value);
  static void count(std::string_view value);    // A whole number, zero or more.
  static void real(std::string_view value);     // A number, zero or more.
  static void boolean(std::string_view value);  // "on" or "off".
  static void any(std::string_view value);

  const char* name;
  const char* fallback;
  Check check;
  const char* help;
};

// Sorted by name.
[[nodiscard]] std::vector<const Setting*> known_settings();
// Fails with `invalid`, suggesting a name.
[[nodiscard]] const Setting& find_setting(std::string_view name);

// The values that a fleet has set.
struct Settings {
  std::map<std::string, std::string> values;

  [[nodiscard]] std::string text(const Setting& setting) const;
  [[nodiscard]] Seconds duration(const Setting& setting) const;
  [[nodiscard]] std::int64_t bytes(const Setting& setting) const;
  [[nodiscard]] std::int64_t count(const Setting& setting) const;
  [[nodiscard]] double real(const Setting& setting) const;
  [[nodiscard]] bool enabled(const Setting& setting) const;
  // A value with commas between its items.
  [[nodiscard]] std::vector<std::string> list(const Setting& setting) const;
};

}  // namespace ballast
