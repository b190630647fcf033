#include "core/settings.h"

#include <fmt/core.h>

#include <tuple>

#include "core/error.h"
#include "core/text.h"

namespace ballast {
namespace {

std::map<std::string_view, const Setting*>& registry() {
  static std::map<std::string_view, const Setting*> settings;
  return settings;
}

void require(bool valid, std::string_view value, const char* hint) {
  if (!valid) throw Error(ErrorKind::invalid, fmt::format("invalid value \"{}\"", value), "", hint);
}

}  // namespace

Setting::Setting(const char* name, const char* fallback, Check check, const char* help)
    : name(name), fallback(fallback), check(check), help(help) {
  registry()[name] = this;
}

void Setting::duration(std::string_view value) { std::ignore = parse_duration(value); }
void Setting::bytes(std::string_view value) { std::ignore = parse_bytes(value); }
void Setting::rate(std::string_view value) { std::ignore = parse_rate(value); }
void Setting::count(std::string_view value) {
  require(parse_integer(value).value_or(-1) >= 0, value, "Write a whole number, zero or more.");
}
void Setting::real(std::string_view value) {
  require(parse_real(value).value_or(-1) >= 0, value, "Write a number, zero or more.");
}
void Setting::boolean(std::string_view value) {
  require(value == "on" || value == "off", value, R"(Write "on" or "off".)");
}
void Setting::any(std::string_view /*value*/) {}

std::vector<const Setting*> known_settings() {
  std::vector<const Setting*> settings;
  for (const auto& [name, setting] : registry()) settings.push_back(setting);
  return settings;
}

const Setting& find_setting(std::string_view name) {
  if (const auto found = registry().find(name); found != registry().end()) return *found->second;
  std::vector<std::string> names;
  for (const auto& [known, setting] : registry()) names.emplace_back(known);
  const auto meant = closest(name, names);
  throw Error(ErrorKind::invalid, fmt::format("unknown setting \"{}\"", name), "",
              meant ? fmt::format("Did you mean \"{}\"?", *meant)
                    : R"("ballast config show" lists the settings.)");
}

std::string Settings::text(const Setting& setting) const {
  const auto found = values.find(setting.name);
  return found == values.end() ? setting.fallback : found->second;
}

Seconds Settings::duration(const Setting& setting) const { return parse_duration(text(setting)); }
std::int64_t Settings::bytes(const Setting& setting) const { return parse_bytes(text(setting)); }
std::int64_t Settings::count(const Setting& setting) const {
  return parse_integer(text(setting)).value_or(0);
}
double Settings::real(const Setting& setting) const {
  return parse_real(text(setting)).value_or(0);
}
bool Settings::enabled(const Setting& setting) const { return text(setting) == "on"; }

std::vector<std::string> Settings::list(const Setting& setting) const {
  std::vector<std::string> items;
  for (const std::string& item : split(text(setting), ',')) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

}  // namespace ballast
