#pragma once

#include <bitset>
#include <chrono>
#include <string_view>

namespace ballast::load {

// Times of the week, in UTC.
class Windows {
 public:
  using Time = std::chrono::system_clock::time_point;

  // "22:00-06:00" or "Mon-Fri 01:00-05:00, Sat-Sun". The days are those on which a window opens.
  // No text means always. Fails with `invalid`.
  explicit Windows(std::string_view text);
  Windows() : Windows("") {}
  static void check(std::string_view text);

  // Zero inside a window.
  [[nodiscard]] std::chrono::minutes opens_in(Time now) const;
  [[nodiscard]] bool open(Time now) const { return opens_in(now).count() == 0; }

 private:
  static constexpr std::size_t minutes_per_week = std::size_t{7} * 24 * 60;

  void add(std::string_view window);

  std::bitset<minutes_per_week> open_;  // From Monday 00:00.
};

}  // namespace ballast::load
