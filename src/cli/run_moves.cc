#include "cli/run_moves.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "catalog/catalog.h"
#include "catalog/routers.h"
#include "cli/catalog_access.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "control/scheduler.h"
#include "control/status.h"
#include "os/interrupt.h"

namespace ballast::cli {
namespace {

using catalog::Move;

std::string outcome(const control::MoveStatus& status) {
  const Move& move = status.move;
  const std::string head =
      fmt::format("move {}: {} from {} to {}", move.id, move.summary(), move.from, move.to);
  const std::string rows =
      fmt::format("{} rows copied, {}{} proved", format_count(move.progress.rows_copied),
                  move.progress.rows_repaired == 0
                      ? ""
                      : format_count(move.progress.rows_repaired) + " of them repaired, ",
                  format_count(status.rows_proved));
  if (published(move.stage)) {
    return fmt::format(
        "{} switched at map version {}; {}{}\n", head, move.version, rows,
        move.pause_ms ? fmt::format("; writes paused {:.1f} ms", *move.pause_ms) : "");
  }
  if (move.stage == Stage::ready) return fmt::format("{} is ready; {}\n", head, rows);
  return fmt::format("{} is {}\n", head, to_string(move.stage));
}

Error with_way_on(std::int64_t id, const Error& error) {
  if (error.kind() == ErrorKind::interrupted) {
    return {error.kind(), fmt::format("move {} was interrupted", id),
            "Nothing is lost, and what was copied is kept.",
            fmt::format(R"(Run "ballast resume {0}" to go on, or "ballast abort {0}" to undo it.)",
                        id)};
  }
  if (!error.hint().empty() || std::string_view(error.what()).ends_with("aborted")) return error;
  return {error.kind(), fmt::format("move {} stopped: {}", id, error.what()), error.detail(),
          fmt::format(R"(Mend the cause and run "ballast resume {0}", or run "ballast abort {0}".)",
                      id)};
}

std::string next_step(const std::vector<Move>& moves) {
  const auto any = [&moves](Stage stage) {
    return std::ranges::any_of(moves, [stage](const Move& move) { return move.stage == stage; });
  };
  if (any(Stage::ready)) return "Run \"ballast cutover\" to switch.\n";
  return any(Stage::switched) ? "The old rows stay until \"ballast cleanup\"; until then \"ballast "
                                "rollback\" goes back.\n"
                              : "";
}

}  // namespace

Option max_rate_option() {
  return {"--max-rate", Option::Kind::optional,
          "A cap per second: 20000rows, 50MB, or unlimited (which turns feedback off too)"};
}

std::vector<Option> with_move_options(std::vector<Option> options) {
  options.push_back(max_rate_option());
  options.push_back({"--hold", Option::Kind::flag, "Stop at ready, before the cutover"});
  return options;
}

Option offline_option() {
  return {"--offline", Option::Kind::flag,
          "For a maintenance window: refuse writes to the moving rows, and capture no changes"};
}

std::vector<Option> with_method_options(std::vector<Option> options) {
  options.push_back(offline_option());
  options.push_back(
      {"--dual-write", Option::Kind::optional,
       "The application writes to both shards: backfill where this column shows an older version"});
  return with_move_options(std::move(options));
}

control::Terms terms_of(const Arguments& arguments) {
  control::Terms terms{arguments.text("--max-rate"), {}, arguments.text("--dual-write")};
  if (arguments.has("--offline") && arguments.has("--dual-write")) {
    throw Error(ErrorKind::invalid, "--offline and --dual-write exclude each other", "",
                "Choose one.");
  }
  if (arguments.has("--offline")) terms.method = catalog::Method::offline;
  if (arguments.has("--dual-write")) terms.method = catalog::Method::dual_write;
  terms.accepts_loss = arguments.has("--accept-loss");
  return terms;
}

void confirm_moves(const Arguments& arguments, const std::string& question) {
  if (const auto rate = arguments.value("--max-rate")) std::ignore = parse_rate(*rate);
  if (arguments.has("--yes")) return;
  pg::Connection catalog = open_catalog(arguments);
  const auto routers = catalog::load_routers(catalog);
  const bool routed = std::ranges::any_of(routers, [](const auto& router) { return router.live; });
  confirm(arguments, routed ? question
                            : "No router is known, so the application must follow the map: after "
                              "the switch, the old shard "
                              "refuses these keys with SQLSTATE BA001. " +
                                  question);
}

void apply_max_rate(const Arguments& arguments, pg::Connection& catalog,
                    const std::vector<std::int64_t>& moves) {
  const auto rate = arguments.value("--max-rate");
  if (!rate) return;
  std::ignore = parse_rate(*rate);
  for (const std::int64_t id : moves) catalog::set_max_rate(catalog, id, *rate);
}

void abort_and_wait(const Arguments& arguments, pg::Connection& catalog,
                    const std::vector<std::int64_t>& moves) {
  apply_max_rate(arguments, catalog, moves);
  for (const std::int64_t id : moves) catalog::request_abort(catalog, id);
  catalog::Link link(catalog_url(arguments));
  const ProgressDisplay display(link.url(), moves);
  for (const auto& [id, error] :
       control::run_moves(link, moves, move::Goal::switched, control::Rival::await)) {
    throw with_way_on(id, error);
  }
  link.visit([&moves](pg::Connection& session) {
    for (const std::int64_t id : moves) catalog::require_aborted(session, id);
  });
  catalog = std::move(link.session());  // The caller's may not have lasted.
}

int nothing_to_do(const Arguments& arguments, const std::string& message) {
  print_result(arguments, {{"moves", Json::array()}, {"message", message}}, message);
  return 0;
}

int run_moves(const Arguments& arguments, const std::vector<std::int64_t>& moves) {
  return run_moves(arguments, moves,
                   arguments.has("--hold") ? move::Goal::ready : move::Goal::switched);
}

int run_moves(const Arguments& arguments, const std::vector<std::int64_t>& moves, move::Goal goal) {
  catalog::Link link(catalog_url(arguments));
  std::vector<std::int64_t> aborting;
  link.visit([&](pg::Connection& catalog) {
    apply_max_rate(arguments, catalog, moves);
    for (const Move& move : catalog::load_open_moves(catalog)) {
      if (!std::ranges::contains(moves, move.id)) continue;
      if (move.stage == Stage::aborting) aborting.push_back(move.id);
      if (!move.live) catalog::set_held(catalog, move.id, goal != move::Goal::switched);
    }
  });
  std::map<std::int64_t, Error> failures;
  {
    const ProgressDisplay display(link.url(), moves);
    failures = control::run_moves(link, moves, goal);
  }
  const os::Uninterruptible to_the_end;
  Json errors = Json::array();
  std::set<std::string> said;  // Moves that travel together fail together.
  const auto report = [&](std::int64_t id, const Error& error) {
    if (said.insert(error.what()).second) print_error(error, false);
    errors.push_back({{"move", id},
                      {"message", error.what()},
                      {"detail", error.detail()},
                      {"hint", error.hint()}});
  };
  for (const auto& [id, error] : failures) report(id, with_way_on(id, error));

  control::Status status;
  const auto read_status = [&status](pg::Connection& catalog) {
    status = control::load_status(catalog);
  };
  link.visit(read_status, failures.empty() ? catalog::restart_time : Seconds(0));
  Json json{{"version", status.version}, {"moves", Json::array()}};
  std::string text;
  std::vector<Move> succeeded;
  for (const control::MoveStatus& entry : status.moves) {
    const std::int64_t id = entry.move.id;
    if (!std::ranges::contains(moves, id) && !failures.contains(id)) continue;
    json["moves"].push_back(control::to_json(entry));
    if (failures.contains(id)) continue;
    if (entry.move.stage == Stage::aborted && !std::ranges::contains(aborting, id)) {
      report(id, {ErrorKind::refused, fmt::format("move {} was aborted", id), entry.move.error});
      continue;
    }
    text += outcome(entry);
    succeeded.push_back(entry.move);
  }
  if (!errors.empty()) json.update({{"error", errors.front()}, {"errors", errors}});
  print_result(arguments, json, text + next_step(succeeded));
  return errors.empty() ? 0 : 1;
}

}  // namespace ballast::cli
