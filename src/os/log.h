#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// Lines for people, on stderr. Safe from any thread.
namespace ballast::log {

enum class Level : std::uint8_t { debug, info, warning };

void set_level(Level lowest);
void write(Level level, const std::string& line);

// On a terminal, keeps these lines below the log and redraws them in place.
void set_footer(const std::vector<std::string>& lines);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ballast::log
