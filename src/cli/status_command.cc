#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/catalog_access.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "control/status.h"
#include "os/interrupt.h"
#include "os/terminal.h"

namespace ballast::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr std::ptrdiff_t ended_moves_shown = 10;

std::string shard_table(const control::Status& status) {
  Rows rows{{"shard", "ranges", "pins", "size", "balance", ""}};
  for (const control::ShardStatus& shard : status.shards) {
    const char* const cordoned = shard.shard.cordoned ? "cordoned" : "";
    rows.push_back({shard.shard.name, format_count(static_cast<std::int64_t>(shard.ranges)),
                    format_count(static_cast<std::int64_t>(shard.pins)),
                    shard.bytes ? format_bytes(*shard.bytes) : "-",
                    shard.balance ? fmt::format("{:+.0f}%", (*shard.balance - 1) * 100) : "-",
                    shard.shard.draining ? "draining" : cordoned});
  }
  return format_table(rows) +
         (status.shards.front().bytes ? "" : "Run \"ballast stats\" for sizes.\n");
}

std::string router_table(const control::Status& status) {
  if (status.routers.empty()) return "No router is known.\n";
  Rows rows{{"router", "instance", "version", "state"}};
  for (const catalog::RouterState& router : status.routers) {
    rows.push_back({router.name, router.instance, std::to_string(router.version),
                    router.live ? "live" : "silent for " + format_duration(router.silent_for)});
  }
  return format_table(rows);
}

std::string move_table(const control::Status& status) {
  if (status.moves.empty()) return "No moves.\n";
  Rows rows{{"move", "from", "to", "slice", "stage", "progress", "waiting for"}};
  for (const control::MoveStatus& entry : status.moves) {
    const catalog::Move& move = entry.move;
    const bool ended = move.stage == Stage::done || move.stage == Stage::aborted;
    if (ended && &status.moves.back() - &entry >= ended_moves_shown) continue;
    const std::string late =
        entry.straggler
            ? fmt::format("  STRAGGLER: {} so far, {} expected", format_duration(move.running_for),
                          format_duration(entry.expected.value_or(Seconds())))
            : "";
    rows.push_back({std::to_string(move.id), move.from, move.to, move.summary(),
                    to_string(move.stage), progress_text(move) + late, entry.waiting});
  }
  return format_table(rows);
}

void show(const Arguments& arguments, const control::Status& status) {
  print_result(arguments, control::to_json(status),
               fmt::format("Map version {}\n\n{}\n{}\n{}", status.version, shard_table(status),
                           router_table(status), move_table(status)));
}

int run_status(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  if (!arguments.has("--watch")) {
    show(arguments, control::load_status(catalog));
    return 0;
  }
  try {
    for (;; os::sleep_for(Seconds(1))) {
      const control::Status status = control::load_status(catalog);
      if (arguments.has("--json")) {
        std::cout << control::to_json(status).dump(-1, ' ', false, Json::error_handler_t::replace)
                  << '\n'
                  << std::flush;
      } else {
        std::cout << (os::is_screen(STDOUT_FILENO) ? "\x1b[H\x1b[J" : "\n");
        show(arguments, status);
      }
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::interrupted) throw;
  }
  return 0;
}

const Registration status_command({"status",
                                   "Show shards, balance, routers and moves",
                                   "ballast status --watch",
                                   {{"--watch", Option::Kind::flag,
                                     "Refresh every second; with --json, one line each time"}},
                                   run_status});

}  // namespace
}  // namespace ballast::cli
