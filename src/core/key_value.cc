#include "core/key_value.h"

#include <fmt/core.h>

#include <charconv>
#include <chrono>

#include "core/text.h"

namespace ballast {
namespace {

// Takes text from the left. After a failed expectation, `valid` stays false.
struct Reader {
  std::string_view rest;
  bool valid = true;

  bool skip(std::string_view word) {
    if (!rest.starts_with(word)) return false;
    rest.remove_prefix(word.size());
    return true;
  }
  void expect(std::string_view word) { valid = skip(word) && valid; }
  [[nodiscard]] bool at_digit() const { return !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; }
  int number(int fewest_digits, int most_digits, int largest) {
    int value = 0;
    int digits = 0;
    for (; digits < most_digits && at_digit(); ++digits) {
      value = (value * 10) + (rest[0] - '0');
      rest.remove_prefix(1);
    }
    valid = valid && digits >= fewest_digits && value <= largest;
    return value;
  }
};

std::int64_t read_day(Reader& reader) {
  const int year = reader.number(4, 4, 9999);
  reader.expect("-");
  const int month = reader.number(1, 2, 12);
  reader.expect("-");
  const auto date = std::chrono::year(year) / month / reader.number(1, 2, 31);
  reader.valid = reader.valid && year > 0 && date.ok();
  return std::chrono::sys_days(date).time_since_epoch().count() * microseconds_per_day;
}

std::int64_t read_time_of_day(Reader& reader) {
  std::int64_t seconds = std::int64_t{reader.number(1, 2, 23)} * 3600;
  reader.expect(":");
  seconds += std::int64_t{reader.number(2, 2, 59)} * 60;
  if (reader.skip(":")) seconds += reader.number(2, 2, 59);
  std::int64_t nanoseconds = 0;
  if (reader.skip(".")) {
    for (std::int64_t unit = 100'000'000; reader.at_digit(); unit /= 10) {
      nanoseconds += reader.number(1, 1, 9) * unit;
    }
  }
  // Halves round to even, as in PostgreSQL.
  return (seconds * microseconds_per_second) +
         std::chrono::round<std::chrono::microseconds>(std::chrono::nanoseconds(nanoseconds))
             .count();
}

std::int64_t read_offset(Reader& reader) {
  reader.skip(" ");
  if (reader.skip("Z") || reader.skip("UTC")) return 0;
  const bool west = reader.skip("-");
  if (!west) reader.expect("+");
  std::int64_t seconds = std::int64_t{reader.number(1, 2, 15)} * 3600;
  if (reader.skip(":") || reader.at_digit()) seconds += std::int64_t{reader.number(2, 2, 59)} * 60;
  if (reader.skip(":")) seconds += reader.number(2, 2, 59);
  return (west ? -seconds : seconds) * microseconds_per_second;
}

}  // namespace

std::optional<Uuid> parse_uuid(std::string_view text) {
  if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
  Uuid uuid{};
  for (std::size_t index = 0; index < uuid.size(); ++index) {
    if (index > 0 && index % 2 == 0 && text.starts_with('-')) text.remove_prefix(1);
    if (text.size() < 2 ||
        std::from_chars(text.begin(), text.begin() + 2, uuid[index], 16).ptr != text.begin() + 2) {
      return std::nullopt;
    }
    text.remove_prefix(2);
  }
  return text.empty() ? std::optional(uuid) : std::nullopt;
}

std::array<char, 36> format_uuid(const Uuid& uuid) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::array<char, 36> text{};
  std::size_t at = 0;
  for (const unsigned char byte : uuid) {
    if (at == 8 || at == 13 || at == 18 || at == 23) text[at++] = '-';
    text[at++] = digits[byte >> 4U];
    text[at++] = digits[byte & 15U];
  }
  return text;
}

std::optional<Time> parse_time(KeyType type, std::string_view text) {
  Reader reader{trim(text)};
  if (reader.rest == "infinity") return Time{infinite_future};
  if (reader.rest == "-infinity") return Time{infinite_past};
  Time time{read_day(reader)};
  if (reader.skip(" ") || reader.skip("T")) {
    const std::int64_t time_of_day = read_time_of_day(reader);
    if (type != KeyType::date) time.microseconds += time_of_day;
  }
  if (reader.rest.empty()) {
    time.needs_zone = type == KeyType::timestamptz;
  } else if (const std::int64_t offset = read_offset(reader); type == KeyType::timestamptz) {
    time.microseconds -= offset;
  }
  return reader.valid && reader.rest.empty() ? std::optional(time) : std::nullopt;
}

std::string format_time(KeyType type, std::int64_t microseconds) {
  if (microseconds == infinite_future) return "infinity";
  if (microseconds == infinite_past) return "-infinity";
  const std::chrono::microseconds since_1970(microseconds);
  const auto days = std::chrono::floor<std::chrono::days>(since_1970);
  const std::chrono::year_month_day date{std::chrono::sys_days(days)};
  std::string text = fmt::format("{:04}-{:02}-{:02}", int{date.year()}, unsigned{date.month()},
                                 unsigned{date.day()});
  if (type == KeyType::date) return text;
  const std::chrono::hh_mm_ss clock(since_1970 - days);
  text += fmt::format(" {:02}:{:02}:{:02}", clock.hours().count(), clock.minutes().count(),
                      clock.seconds().count());
  if (clock.subseconds().count() != 0) {
    text += fmt::format(".{:06}", clock.subseconds().count());
    text.erase(text.find_last_not_of('0') + 1);
  }
  return type == KeyType::timestamptz ? text + "+00" : text;
}

}  // namespace ballast
