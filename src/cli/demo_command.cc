#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/output.h"
#include "core/text.h"
#include "demo/tour.h"
#include "os/interrupt.h"
#include "os/log.h"

namespace ballast::cli {
namespace {

std::string balance_table(const std::vector<demo::ShardRows>& shards) {
  double before = 0;
  double after = 0;
  for (const demo::ShardRows& shard : shards) {
    before += static_cast<double>(shard.before);
    after += static_cast<double>(shard.after);
  }
  const auto bar = [](std::int64_t rows, double total) {
    const double share = static_cast<double>(rows) / total;
    return fmt::format("{:>3.0f}% {:<24}", 100 * share,
                       std::string(static_cast<std::size_t>(40 * share), '#'));
  };
  std::vector<std::vector<std::string>> rows{{"shard", "rows before", "", "rows after", ""}};
  for (const demo::ShardRows& shard : shards) {
    rows.push_back({shard.shard, format_count(shard.before), bar(shard.before, before),
                    format_count(shard.after), bar(shard.after, after)});
  }
  return format_table(rows);
}

void print_outcome(const Arguments& arguments, const demo::Outcome& outcome) {
  const demo::Audit& audit = outcome.audit;
  Json json{{"shards", Json::array()},
            {"pause_ms", outcome.pauses_ms},
            {"acknowledged", audit.acknowledged},
            {"client_errors", audit.errors},
            {"slowest_ms", audit.slowest.count() * 1000},
            {"rows", audit.rows},
            {"lost_rows", audit.lost},
            {"doubled_rows", audit.doubled},
            {"wrong_balances", audit.wrong_balances},
            {"dashboard", outcome.dashboard}};
  for (const demo::ShardRows& shard : outcome.shards) {
    json["shards"].push_back(
        {{"name", shard.shard}, {"rows_before", shard.before}, {"rows_after", shard.after}});
  }
  std::vector<std::string> pauses;
  pauses.reserve(outcome.pauses_ms.size());
  for (const double pause : outcome.pauses_ms) pauses.push_back(fmt::format("{:.1f} ms", pause));
  print_result(
      arguments, json,
      fmt::format("\nBalance before and after\n{}\n"
                  "Write pause of each move: {}\n"
                  "Payments made meanwhile: {}, with {} errors; the slowest took {}\n"
                  "Counted on the shards against the clients' own record: {} rows\n"
                  "Lost rows: {}   Doubled rows: {}   Wrong balances: {}\n",
                  balance_table(outcome.shards), join(pauses, ", "),
                  format_count(audit.acknowledged), audit.errors, format_duration(audit.slowest),
                  format_count(audit.rows), audit.lost, audit.doubled, audit.wrong_balances));
}

int run_demo(const Arguments& arguments) {
  const std::int64_t rows = arguments.integer("--rows").value_or(400'000);
  if (rows < 1000 || rows > 20'000'000)
    throw Error(ErrorKind::invalid, "--rows must be from 1000 to 20000000");
  bool intact = false;
  demo::run_tour(rows, [&](const demo::Outcome& outcome) {
    print_outcome(arguments, outcome);
    intact = outcome.audit.lost + outcome.audit.doubled + outcome.audit.wrong_balances +
                 outcome.audit.errors ==
             0;
    if (!arguments.has("--keep")) {
      log::info("\nStopping the servers. With --keep, they and the dashboard stay up to explore.");
      return;
    }
    log::info("\nDashboard: {}\nTry: ballast status --config {}\nCtrl-C stops everything.",
              outcome.dashboard, outcome.config);
    while (!os::interrupted()) std::this_thread::sleep_for(Seconds(0.1));
  });
  return intact ? 0 : 1;
}

const Registration demo_command(
    {"demo",
     "Start a local fleet, and rebalance it under traffic",
     "ballast demo --keep",
     {{"--rows", Option::Kind::optional, "How many payments to load (default: 400000)"},
      {"--keep", Option::Kind::flag, "Leave the fleet and its dashboard running until Ctrl-C"}},
     run_demo});

}  // namespace
}  // namespace ballast::cli
