// The commands that run plans.

#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "catalog/catalog.h"
#include "cli/catalog_access.h"
#include "cli/output.h"
#include "cli/plan_options.h"
#include "cli/plan_text.h"
#include "cli/progress.h"
#include "cli/run_moves.h"
#include "control/apply.h"
#include "control/membership.h"
#include "control/reshape.h"
#include "control/scheduler.h"
#include "core/text.h"
#include "os/fault.h"
#include "os/file.h"
#include "os/log.h"
#include "plan/plan_file.h"
#include "plan/reshape.h"

namespace ballast::cli {
namespace {

using Kind = Option::Kind;

std::vector<std::int64_t> run_canary(const Arguments& arguments, pg::Connection& catalog,
                                     const plan::Plan& plan) {
  std::vector<std::int64_t> moves = control::begin_plan(catalog, plan, terms_of(arguments), true);
  catalog::Link link(catalog_url(arguments));
  const ProgressDisplay display(link.url(), moves);
  const auto failures = control::run_moves(
      link, moves, arguments.has("--hold") ? move::Goal::ready : move::Goal::switched);
  const char* const hint = "No other move has begun. Mend the cause, and apply the plan again.";
  for (const auto& [id, error] : failures) {
    throw Error(error.kind(), fmt::format("the canary, move {}, stopped: {}", id, error.what()),
                error.detail(), error.hint().empty() ? hint : error.hint() + " " + hint);
  }
  for (const std::int64_t id : moves) {
    const catalog::Move move = catalog::load_move(catalog, id);
    if (move.stage >= Stage::ready && move.stage < Stage::aborting) continue;
    throw Error(ErrorKind::refused,
                fmt::format("the canary, move {}, is {}", id, to_string(move.stage)), move.error,
                hint);
  }
  os::fault_point("canary-done");
  return moves;
}

void follow_placement(const Arguments& arguments) {
  pg::Connection catalog = open_catalog(arguments);
  if (arguments.has("--hold") || !plan::reshapes(catalog::load_fleet(catalog).settings)) return;
  const control::Reshaped change = control::follow_placement(catalog);
  if (change.added.empty()) return;
  log::info("following the placement, {} range(s) became {} in map version {}",
            change.removed.size(), change.added.size(), change.version);
}

void ask(const Arguments& arguments, const plan::Plan& plan) {
  confirm_moves(arguments, fmt::format("Make {}?", plan_size(plan.moves.size(), plan.bytes)));
}

int carry_out(const Arguments& arguments, pg::Connection& catalog, const plan::Plan& plan) {
  std::set<std::int64_t> moves;
  if (control::remainder_of(catalog, plan).canary) {
    for (const std::int64_t id : run_canary(arguments, catalog, plan)) moves.insert(id);
  }
  for (const std::int64_t id : control::begin_plan(catalog, plan, terms_of(arguments))) {
    moves.insert(id);
  }
  const int status = run_moves(arguments, {moves.begin(), moves.end()});
  if (status == 0) follow_placement(arguments);
  return status;
}

// The option that a plan does not keep to, if there is one.
std::optional<std::string> broken_option(const Arguments& arguments, const plan::Plan& plan) {
  const plan::Policy policy = request_of(arguments).policy;
  const auto excludes = [](const std::vector<std::string>& shards, const std::string& name) {
    return !shards.empty() && !std::ranges::contains(shards, name);
  };
  for (const plan::PlannedMove& move : plan.moves) {
    if (excludes(policy.from, move.from)) return "--from";
    if (excludes(policy.to, move.to)) return "--to";
  }
  if (plan.bytes > policy.max_bytes + 1) return "--max-bytes";
  if (arguments.has("--by") && policy.by != plan.by) return "--by";
  return std::nullopt;
}

int go_on(const Arguments& arguments, pg::Connection& catalog, const plan::Plan& plan) {
  if (const auto option = broken_option(arguments, plan)) {
    throw Error(ErrorKind::refused,
                fmt::format("a plan has begun that does not keep to this {}", *option),
                fmt::format("It makes {}.", plan_size(plan.moves.size(), plan.bytes)),
                R"(Finish it with "ballast apply" alone, or stop it with "ballast abort". )"
                R"(To run another beside it, save that with "ballast plan --out".)");
  }
  log::info("going on with plan {}, which was cut short", plan::plan_id(plan));
  confirm_moves(arguments, "Finish it?");
  return carry_out(arguments, catalog, plan);
}

int apply_file(const Arguments& arguments, const std::string& path) {
  std::vector<std::string> options;
  for (const Option& option : planning_options()) options.push_back(option.name);
  refuse_beside(arguments, "a saved plan", options, R"(Give it to "ballast plan" instead.)");
  const plan::Plan plan = plan::read_plan(os::read_file(path), path);
  pg::Connection catalog = open_catalog(arguments);
  if (control::remainder_of(catalog, plan).empty()) {
    return nothing_to_do(arguments, plan.moves.empty() ? "The plan has no moves."
                                                       : "The plan has already been applied.");
  }
  ask(arguments, plan);
  return carry_out(arguments, catalog, plan);
}

int run_apply(const Arguments& arguments) {
  if (const auto path = arguments.value("FILE")) return apply_file(arguments, *path);
  const control::PlanRequest request = request_of(arguments);
  pg::Connection catalog = open_catalog(arguments);
  if (const auto begun = control::interrupted_plan(catalog))
    return go_on(arguments, catalog, *begun);
  const plan::Plan plan = control::plan_fleet(catalog, request);
  if (plan.moves.empty()) {
    follow_placement(arguments);
    return nothing_to_do(arguments, plan_text(plan));
  }
  std::cerr << plan_text(plan);
  ask(arguments, plan);
  return carry_out(arguments, catalog, plan);
}

void require_no_move_on(pg::Connection& catalog, const std::string& shard) {
  for (const catalog::Move& move : catalog::load_open_moves(catalog)) {
    if (!move.unfinished() || (move.from != shard && move.to != shard)) continue;
    throw Error(ErrorKind::refused,
                fmt::format("cannot drain shard \"{}\" during move {}", shard, move.id), "",
                fmt::format(R"(Run "ballast resume {0}" or "ballast abort {0}" first.)", move.id));
  }
}

int run_drain(const Arguments& arguments) {
  control::PlanRequest request = request_of(arguments);
  request.drain = request.policy.from = shard_names(arguments, "NAME");
  if (request.drain.empty()) {
    throw Error(ErrorKind::invalid, "no shard was named", "", R"(Run "ballast shard drain NAME".)");
  }
  pg::Connection catalog = open_catalog(arguments);
  if (arguments.has("--dry-run")) {
    const plan::Plan plan = control::plan_fleet(catalog, request);
    print_result(arguments, plan::to_json(plan), plan_text(plan));
    return 0;
  }
  const Fleet fleet = catalog::load_fleet(catalog);
  const auto begun = control::interrupted_plan(catalog);
  const auto from_named = [&](const plan::PlannedMove& move) {
    return std::ranges::contains(request.drain, move.from);
  };
  const auto draining = [&](const std::string& name) { return fleet.shard(name).draining; };
  if (std::ranges::all_of(request.drain, draining) && begun &&
      std::ranges::any_of(begun->moves, from_named)) {
    return go_on(arguments, catalog, *begun);
  }
  for (const std::string& name : request.drain) require_no_move_on(catalog, name);
  const plan::Plan plan = control::plan_fleet(catalog, request);
  if (!plan.moves.empty()) {
    std::cerr << plan_text(plan);
    ask(arguments, plan);
  }
  for (const std::string& name : request.drain) {
    control::edit_shard(catalog, name, [](Shard& it) { it.cordoned = it.draining = true; });
  }
  if (!plan.moves.empty()) return carry_out(arguments, catalog, plan);
  if (arguments.has("--max-bytes")) return nothing_to_do(arguments, plan_text(plan));
  return nothing_to_do(arguments, fmt::format("Shard \"{}\" is drained: it owns nothing.",
                                              join(request.drain, R"(" and ")")));
}

std::vector<Option> drain_options() {
  std::vector<Option> options = sizing_options();
  options.insert(options.begin(), {"NAME", Kind::repeated, "The shards to empty"});
  options.push_back({"--dry-run", Kind::flag, "Only show the plan"});
  return options;
}

const Registration apply_command(
    {"apply", "Run a plan through cutover, or go on with one that was cut short",
     "ballast apply plan.json --max-rate 50MB",
     with_method_options(planning_options(
         {{"FILE", Kind::optional, "From \"ballast plan --out\" (default: plan now, and ask)"}})),
     run_apply});

const Registration drain_command({"shard drain", "Cordon a shard and move all that it owns",
                                  "ballast shard drain c --max-rate 50MB",
                                  with_method_options(drain_options()), run_drain});

}  // namespace
}  // namespace ballast::cli
