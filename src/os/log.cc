#include "os/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdio>
#include <mutex>

namespace ballast::log {
namespace {

struct Screen {
  std::mutex mutex;
  std::vector<std::string> footer;
  Level lowest = Level::info;
  spdlog::logger logger{"ballast", std::make_shared<spdlog::sinks::stderr_sink_st>()};

  Screen() { logger.set_pattern("%v"); }

  void erase_footer() const {
    if (!footer.empty()) fmt::print(stderr, "\x1b[{}F\x1b[J", footer.size());
  }
  void draw_footer() const {
    // Wrapping is off meanwhile, so that a narrow terminal still shows one row a line.
    for (const std::string& line : footer) fmt::print(stderr, "\x1b[?7l{}\x1b[?7h\n", line);
  }
};

Screen& screen() {
  static Screen instance;
  return instance;
}

}  // namespace

void set_level(Level lowest) {
  const std::scoped_lock lock(screen().mutex);
  screen().lowest = lowest;
  screen().logger.set_pattern(lowest == Level::debug ? "%T.%f %v" : "%v");
}

void write(Level level, const std::string& line) {
  const std::scoped_lock lock(screen().mutex);
  if (level < screen().lowest) return;
  screen().erase_footer();
  screen().logger.info(level == Level::warning ? "ballast: warning: " + line : line);
  screen().draw_footer();
}

void set_footer(const std::vector<std::string>& lines) {
  const std::scoped_lock lock(screen().mutex);
  screen().erase_footer();
  screen().footer = lines;
  screen().draw_footer();
}

}  // namespace ballast::log
