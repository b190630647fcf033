#include "cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "catalog/link.h"
#include "core/error.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "os/terminal.h"

namespace ballast::cli {
namespace {

using catalog::Move;

constexpr Seconds plain_line_period(5);

bool has_fraction(const Move& move) {
  return move.stage == Stage::copying || move.stage == Stage::verifying ||
         move.stage == Stage::cleaning;
}

std::string line_for(const Move& move, const std::string& bar) {
  return fmt::format("move {} {} -> {}  {:<9} {}{}{}", move.id, move.from, move.to,
                     to_string(move.stage), bar, progress_text(move),
                     move.progress.waiting.empty() ? "" : "  (" + move.progress.waiting + ")");
}

std::string bar_for(const Move& move) {
  constexpr int width = 20;
  const int filled = static_cast<int>(std::clamp(move.progress.fraction, 0.0, 1.0) * width);
  return fmt::format("[{}{}] ", std::string(filled, '#'), std::string(width - filled, '.'));
}

class Watcher {
 public:
  Watcher(std::string catalog_url, std::vector<std::int64_t> moves)
      : link_(std::move(catalog_url)), moves_(std::move(moves)) {}

  void operator()(const std::stop_token& stop) {
    while (os::sleep_unless_stopped(stop, Seconds(0.2))) {
      try {
        show(catalog::load_open_moves(link_.session()));
      } catch (const Error& error) {
        log::debug("could not read progress: {}", error.what());
      }
    }
    log::set_footer({});
  }

 private:
  void show(const std::vector<Move>& open) {
    std::vector<std::string> bars;
    for (const Move& move : open) {
      if (!move.live || !std::ranges::contains(moves_, move.id)) continue;
      if (terminal_) {
        bars.push_back(line_for(move, bar_for(move)));
        continue;
      }
      auto& [state, due] = printed_[move.id];
      const std::string now = to_string(move.stage) + (move.paused ? " paused" : "");
      if (std::exchange(state, now) == now && Clock::now() < due) continue;
      due = after(plain_line_period);
      log::info("{}", line_for(move, ""));
    }
    if (terminal_) log::set_footer(bars);
  }

  catalog::Link link_;
  std::vector<std::int64_t> moves_;
  bool terminal_ = os::is_screen(STDERR_FILENO);
  std::map<std::int64_t, std::pair<std::string, Clock::time_point>> printed_;
};

}  // namespace

std::string progress_text(const Move& move) {
  const catalog::Progress& progress = move.progress;
  std::string text =
      has_fraction(move) ? fmt::format("{:.0f}%", std::floor(progress.fraction * 100)) : "";
  const auto add = [&text](const std::string& part) { text += (text.empty() ? "" : "  ") + part; };
  if (move.stage != Stage::planned && move.stage != Stage::cleaning)
    add(format_count(progress.rows_copied) + " rows");
  if (move.live && move.stage == Stage::copying && progress.rows_per_s > 0) {
    add(fmt::format("{} rows/s  {}/s", format_count(std::llround(progress.rows_per_s)),
                    format_bytes(progress.bytes_per_s)));
  }
  if (move.live && has_fraction(move) && progress.eta_s)
    add("ETA " + format_duration(Seconds(std::ceil(*progress.eta_s))));
  if (move.pause_ms && move.stage != Stage::cleaning)
    add(fmt::format("writes paused {:.1f} ms", *move.pause_ms));
  return text;
}

ProgressDisplay::ProgressDisplay(const std::string& catalog_url,
                                 const std::vector<std::int64_t>& moves)
    : thread_(Watcher(catalog_url, moves)) {}

}  // namespace ballast::cli
