#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "cli/catalog_access.h"
#include "cli/output.h"
#include "control/heat_sample.h"
#include "control/hot_report.h"
#include "os/log.h"

namespace ballast::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t shown_keys = 10;

std::string percent(const Json& share) { return fmt::format("{:.1f}%", 100 * share.get<double>()); }
std::string whole(const Json& rate) { return format_count(std::llround(rate.get<double>())); }

// Clients choose the keys, and must not get to steer the operator's terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
  return text;
}

std::string describe_shards(const Json& report) {
  Rows rows{{"SHARD", "SHARE", "READS/S", "WRITES/S"}};
  if (report["source"] == "routers") rows[0].insert(rows[0].end(), {"P50", "P99", "BYTES/S"});
  for (const Json& shard : report["shards"]) {
    std::vector<std::string> row{shard["name"], percent(shard["share"]),
                                 whole(shard["reads_per_s"]), whole(shard["writes_per_s"])};
    if (shard.contains("p99_ms")) {
      for (const char* field : {"p50_ms", "p99_ms"}) {
        row.push_back(format_duration(Seconds(shard[field].get<double>() / 1000)));
      }
      row.push_back(format_bytes(shard["bytes_per_s"]));
    }
    row.resize(rows[0].size());
    rows.push_back(std::move(row));
  }
  return format_table(rows);
}

std::string hot_text(const Json& report) {
  if (report["keys"].empty()) return "No requests were seen. Try a longer --sample.";
  Rows keys{{"KEY", "SHARD", "SHARE", "READS/S", "WRITES/S"}};
  for (const Json& key : report["keys"]) {
    if (keys.size() > shown_keys) break;
    keys.push_back({printable(key["key"]), key["shard"], percent(key["share"]),
                    whole(key["reads_per_s"]), whole(key["writes_per_s"])});
  }
  std::string text = describe_shards(report) + "\n" + format_table(keys);
  if (report["findings"].empty()) text += "\nNo shard is hot.\n";
  for (const Json& finding : report["findings"]) {
    text += fmt::format("\n{}: shard \"{}\" has {} of the requests; its fair share is {}.\n  {}\n",
                        finding["kind"].get<std::string>(), finding["shard"].get<std::string>(),
                        percent(finding["share"]), percent(finding["fair_share"]),
                        printable(finding["explanation"]));
    for (const Json& command : finding["commands"]) text += "    " + printable(command) + "\n";
  }
  return text;
}

int hot(const Arguments& arguments) {
  const Seconds length = parse_duration(arguments.value("--sample").value_or("5s"));
  if (length < Seconds(0.1) || length > Seconds(600)) {
    throw Error(ErrorKind::invalid, "--sample must be between 100ms and 10m");
  }
  pg::Connection catalog = open_catalog(arguments);
  catalog::StoredHeat heat = catalog::load_heat(catalog);
  if (arguments.has("--sample") || heat.sampled || heat.total() < 1) {
    log::info("sampling the shards' writes for {}", format_duration(length));
    heat = {control::sample_heat(catalog, length), true};
  }
  const Json report = control::hot_report(catalog::load_fleet(catalog), catalog::load_map(catalog),
                                          heat, catalog::load_traffic(catalog));
  print_result(arguments, report, hot_text(report));
  return 0;
}

const Registration hot_command(
    {"hot",
     "Name hot shards, ranges and keys, with the remedy for each",
     "ballast hot --sample 30s",
     {{"--sample", Option::Kind::optional,
       "Read the shards' change streams for this long. Without it: routers' reports, or else 5s"}},
     hot});

}  // namespace
}  // namespace ballast::cli
