#include "core/units.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <map>
#include <optional>

#include "core/error.h"
#include "core/text.h"

namespace ballast {
namespace {

using Units = std::map<std::string, double>;
constexpr double kilo = 1024;
constexpr double largest_quantity = 9e18;

std::optional<double> parse_quantity(std::string_view text, const Units& units) {
  text = trim(text);
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto number = parse_real(text.substr(0, digits));
  const auto unit = units.find(to_lower(trim(text.substr(digits))));
  if (!number || unit == units.end() || *number * unit->second > largest_quantity) return {};
  return *number * unit->second;
}

Units byte_units() {
  Units units{{"b", 1}, {"bytes", 1}};
  double size = 1;
  for (const std::string prefix : {"k", "m", "g", "t", "p"}) {
    size *= kilo;
    units[prefix + "b"] = units[prefix + "ib"] = size;
  }
  return units;
}

}  // namespace

std::int64_t parse_bytes(std::string_view text) {
  Units units = byte_units();
  units[""] = 1;
  if (const auto bytes = parse_quantity(text, units)) return std::llround(*bytes);
  throw Error(ErrorKind::invalid, fmt::format("invalid size \"{}\"", text), "",
              R"(Write a number and a unit, such as "600GB" or "1.5TB".)");
}

Seconds parse_duration(std::string_view text) {
  if (trim(text) == "0") return Seconds(0);
  const auto seconds = parse_quantity(
      text, {{"ms", 0.001}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}});
  constexpr double century = 100 * 365 * 86400.0;
  if (seconds && *seconds <= century) return Seconds(*seconds);
  throw Error(ErrorKind::invalid, fmt::format("invalid duration \"{}\"", text), "",
              R"(Write a number and a unit (ms, s, m, h or d), such as "24h", up to 100 years.)");
}

Rate parse_rate(std::string_view text) {
  std::string word = to_lower(trim(text));
  if (word == "auto") return {};
  if (word == "unlimited") return {Rate::Unit::unlimited};
  if (word.ends_with("/s")) word.resize(word.size() - 2);
  if (const auto rows = parse_quantity(word, {{"rows", 1}, {"row", 1}}); rows && *rows >= 1) {
    return {Rate::Unit::rows, *rows};
  }
  if (const auto bytes = parse_quantity(word, byte_units()); bytes && *bytes >= 1) {
    return {Rate::Unit::bytes, *bytes};
  }
  throw Error(
      ErrorKind::invalid, fmt::format("invalid rate \"{}\"", text), "",
      R"(Write a rate above zero such as "20000rows" or "50MB", or "unlimited" or "auto".)");
}

std::string format_bytes(double bytes) {
  constexpr std::array names{"B", "kB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  for (; std::abs(bytes) >= kilo && unit + 1 < names.size(); ++unit) bytes /= kilo;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 || bytes >= 100 ? 0 : 1, names.at(unit));
}

std::string format_duration(Seconds time) {
  const double seconds = time.count();
  if (seconds < 1) return fmt::format("{:.3g}ms", std::min(seconds * 1000, 999.0));
  if (seconds < 60) return fmt::format("{:.{}g}s", seconds, 2);
  const std::int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  if (whole < 172800) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d{:02}h", whole / 86400, whole / 3600 % 24);
}

std::string format_count(std::int64_t count) {
  std::string text = std::to_string(count);
  const std::size_t sign = count < 0 ? 1 : 0;
  for (std::size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

}  // namespace ballast
