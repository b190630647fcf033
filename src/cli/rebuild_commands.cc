// The commands that rewrite a table inside each shard.

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "catalog/catalog.h"
#include "catalog/moves.h"
#include "cli/catalog_access.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/run_moves.h"
#include "control/rebuild.h"
#include "control/scheduler.h"
#include "core/text.h"

namespace ballast::cli {
namespace {

using control::RebuildTask;
using Kind = Option::Kind;

std::string bytes_text(std::int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

std::string question(const control::RebuildRequest& request,
                     const std::vector<RebuildTask>& tasks) {
  std::set<std::string> shards;
  std::int64_t most_bytes = 0;
  for (const RebuildTask& task : tasks) {
    if (task.done) continue;
    shards.insert(task.shard);
    most_bytes = std::max(most_bytes, task.live_bytes);
  }
  if (shards.empty()) return "";
  const auto& layout = tasks.front().rebuild.twin.layout;
  return fmt::format(
      "Rewrite \"{}\"{} on {}? A shard needs about {} free for the new copy, and the table is "
      "locked briefly for the swap.",
      request.table,
      layout ? fmt::format(" as {} partitions by {}", layout->bounds.size(), layout->key) : "",
      join_some({shards.begin(), shards.end()}, 8), bytes_text(most_bytes));
}

// Gives the move as it has ended.
catalog::Move run_task(const Arguments& arguments, const RebuildTask& task) {
  const bool hold = arguments.has("--hold");
  catalog::Link link(catalog_url(arguments));
  const std::int64_t id = control::request_rebuild(link.session(), task);
  apply_max_rate(arguments, link.session(), {id});
  catalog::set_deferred(link.session(), id, false);
  if (!catalog::load_move(link.session(), id).live) catalog::set_held(link.session(), id, hold);
  {
    const ProgressDisplay display(link.url(), {id});
    for (const auto& [failed, error] :
         control::run_moves(link, {id}, hold ? move::Goal::ready : move::Goal::switched)) {
      throw Error(
          error.kind(), fmt::format("move {} stopped: {}", failed, error.what()), error.detail(),
          !error.hint().empty()
              ? error.hint()
              : fmt::format(R"(Run the command again to go on, or "ballast abort {}".)", id));
    }
  }
  catalog::Move move;
  link.visit([&](pg::Connection& catalog) { move = catalog::load_move(catalog, id); });
  if (move.stage == Stage::done || (hold && move.stage == Stage::ready)) return move;
  throw Error(ErrorKind::refused, fmt::format("move {} is {}", id, to_string(move.stage)),
              move.error, "Run the command again to go on.");
}

// Runs the task if need be. Gives a line for people, and fills `entry` for programs.
std::string report(const Arguments& arguments, const RebuildTask& task, Json& entry) {
  const shard::Twin& twin = task.rebuild.twin;
  const std::string head = fmt::format("{} on {}", twin.table.display(), task.shard);
  entry = {{"table", twin.table.display()}, {"shard", task.shard}, {"rebuilt", false}};
  if (twin.layout) entry["partitions"] = twin.layout->names;
  if (task.done) {
    return fmt::format("{} is already {}\n", head, twin.layout ? "partitioned so" : "compact");
  }
  const catalog::Move move = run_task(arguments, task);
  entry.update({{"move", move.id}, {"rows_copied", move.progress.rows_copied}});
  if (move.stage == Stage::ready)
    return fmt::format("{} is ready; \"ballast cutover {}\" swaps it\n", head, move.id);
  const move::Rebuild rebuild = move::parse_rebuild(move.details);
  entry.update(
      {{"rebuilt", true},
       {"bytes_before", rebuild.bytes_before},
       {"bytes_after", rebuild.bytes_after},
       {"bytes_returned", std::max<std::int64_t>(0, rebuild.bytes_before - rebuild.bytes_after)},
       {"pause_ms", move.pause_ms ? Json(*move.pause_ms) : Json()}});
  return fmt::format("{}: {} rows{}, {} before and {} now{}\n", head,
                     format_count(move.progress.rows_copied),
                     twin.layout ? fmt::format(" in {} partitions", twin.layout->names.size()) : "",
                     bytes_text(rebuild.bytes_before), bytes_text(rebuild.bytes_after),
                     move.pause_ms ? fmt::format("; locked {:.1f} ms", *move.pause_ms) : "");
}

int rebuild(const Arguments& arguments, std::optional<control::LayoutRequest> layout) {
  if (const auto rate = arguments.value("--max-rate")) std::ignore = parse_rate(*rate);
  const control::RebuildRequest request{arguments.text("TABLE"), std::move(layout),
                                        arguments.value("--shard")};
  const std::vector<RebuildTask> tasks = [&] {
    pg::Connection catalog = open_catalog(arguments);
    return control::plan_rebuild(catalog, request);
  }();
  if (const std::string text = question(request, tasks); !text.empty()) confirm(arguments, text);
  Json entries = Json::array();
  std::string text;
  std::int64_t returned = 0;
  for (const RebuildTask& task : tasks) {
    text += report(arguments, task, entries.emplace_back());
    returned += entries.back().value("bytes_returned", std::int64_t{0});
  }
  if (!request.layout) text += fmt::format("{} went back to the disks.\n", bytes_text(returned));
  print_result(arguments, {{"tables", entries}, {"bytes_returned", returned}}, text);
  return 0;
}

int run_repartition(const Arguments& arguments) {
  const std::optional<std::int64_t> partitions = arguments.integer("--partitions");
  if (partitions && (*partitions < 2 || *partitions > most_partitions)) {
    throw Error(ErrorKind::invalid,
                fmt::format("--partitions must be from 2 to {}", most_partitions));
  }
  return rebuild(arguments, control::LayoutRequest{arguments.text("--by"), partitions.value_or(0),
                                                   arguments.values("--value")});
}

int run_reclaim(const Arguments& arguments) { return rebuild(arguments, std::nullopt); }

std::vector<Option> with_rebuild_options(std::vector<Option> options) {
  options.insert(options.begin(), {"TABLE", Kind::required, "A sharded table"});
  options.push_back({"--shard", Kind::optional, "Only on this shard (default: on each in turn)"});
  return with_move_options(std::move(options));
}

const Registration repartition_command(
    {"repartition", "Partition a table inside each shard, or change its partitions, under writes",
     R"-(ballast repartition orders --by "hash(customer_id)" --partitions 16)-",
     with_rebuild_options(
         {{"--by", Kind::required, "hash(COLUMN), range(COLUMN), list(COLUMN), or map"},
          {"--partitions", Kind::optional, "How many; ranges and lists then follow the rows"},
          {"--value", Kind::repeated, "Where to cut a range, or the value of one list partition"}}),
     run_repartition});

const Registration reclaim_command(
    {"reclaim", "Rewrite a table under writes, and give its free space back to the disk",
     "ballast reclaim orders --shard a", with_rebuild_options({}), run_reclaim});

}  // namespace
}  // namespace ballast::cli
