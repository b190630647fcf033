#include "load/windows.h"

#include <fmt/core.h>

#include <array>
#include <optional>
#include <tuple>

#include "core/error.h"
#include "core/text.h"

namespace ballast::load {
namespace {

constexpr int minutes_per_day = 24 * 60;
constexpr std::array<std::string_view, 7> day_names{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};

std::optional<int> parse_day(std::string_view word) {
  for (int day = 0; day < 7; ++day) {
    if (word.size() >= 3 && day_names.at(day).starts_with(word)) return day;
  }
  return {};
}

std::optional<int> parse_time(std::string_view word) {
  const auto parts = split(word, ':');
  if (parts.size() != 2 || parts[0].size() > 2 || parts[1].size() != 2) return {};
  const auto hour = parse_integer(parts[0]);
  const auto minute = parse_integer(parts[1]);
  if (!hour || !minute || *minute > 59 || *hour * 60 + *minute > minutes_per_day) return {};
  return static_cast<int>(*hour * 60 + *minute);
}

// "A-B", or "A" for "A-A".
std::optional<std::pair<int, int>> parse_span(std::string_view text,
                                              std::optional<int> (*parse)(std::string_view)) {
  const auto ends = split(text, '-');
  if (ends.empty() || ends.size() > 2) return {};
  const auto first = parse(trim(ends.front()));
  const auto last = parse(trim(ends.back()));
  if (!first || !last) return {};
  return std::pair(*first, *last);
}

}  // namespace

Windows::Windows(std::string_view text) {
  for (const std::string& window : split(text, ',')) {
    if (!trim(window).empty()) add(trim(window));
  }
  if (open_.none()) open_.set();
}

void Windows::check(std::string_view text) { std::ignore = Windows(text); }

void Windows::add(std::string_view window) {
  const std::string text = to_lower(window);
  const std::size_t digit = std::min(text.find_first_of("0123456789"), text.size());
  const auto days = parse_span(digit == 0 ? "mon-sun" : text.substr(0, digit), parse_day);
  const auto times =
      parse_span(digit == text.size() ? "00:00-24:00" : text.substr(digit), parse_time);
  if (!days || !times || times->first == times->second || times->first == minutes_per_day) {
    throw Error(ErrorKind::invalid, fmt::format("invalid window \"{}\"", window), "",
                R"(Write times in UTC, such as "22:00-06:00" or "Mon-Fri 01:00-05:00, Sat-Sun".)");
  }
  const int end = times->second + (times->second < times->first ? minutes_per_day : 0);
  for (int day = days->first;; day = (day + 1) % 7) {
    for (int minute = times->first; minute < end; ++minute) {
      open_.set((day * minutes_per_day + minute) % minutes_per_week);
    }
    if (day == days->second) return;
  }
}

std::chrono::minutes Windows::opens_in(Time now) const {
  constexpr std::chrono::days epoch_after_monday(3);
  const auto minute =
      std::chrono::floor<std::chrono::minutes>(now.time_since_epoch() + epoch_after_monday).count();
  int wait = 0;
  while (!open_.test((minute + wait) % minutes_per_week)) ++wait;
  return std::chrono::minutes(wait);
}

}  // namespace ballast::load
