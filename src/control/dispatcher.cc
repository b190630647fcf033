#include "control/dispatcher.h"

#include <algorithm>

#include "control/scheduler.h"
#include "move/cleanup.h"
#include "os/log.h"

namespace ballast::control {
namespace {

// The command that made a move gets to claim it first.
constexpr Seconds head_start(5);
constexpr Seconds retry_gap(120);
constexpr Seconds gate_gap(3);

}  // namespace

void Dispatcher::hurry(const std::vector<std::int64_t>& moves) {
  const std::scoped_lock lock(mutex_);
  hurried_.insert(moves.begin(), moves.end());
}

void Dispatcher::release(std::int64_t move, const std::optional<Error>& failure) {
  not_before_.erase(move);
  out_of_room_.erase(move);
  if (!failure) return;
  log::warning("move {}: {}", move, failure->what());
  if (failure->sqlstate() == "53100") out_of_room_.insert(move);
  not_before_[move] = after(failure->kind() == ErrorKind::superseded ? gate_gap : retry_gap);
}

void Dispatcher::collect() {
  tasks_.remove_if([this](Task& task) {
    const bool over = task.result.wait_for(Seconds(0)) == std::future_status::ready;
    // A plan may last for days, and its moves are retried or cleaned up meanwhile.
    const std::scoped_lock lock(mutex_);
    std::erase_if(task.moves, [this](std::int64_t id) {
      const auto ended = ended_.extract(id);
      if (ended) release(id, ended.mapped());
      return !ended.empty();
    });
    if (!over) return false;
    Failures failures;
    try {
      failures = task.result.get();
    } catch (const Error& error) {
      for (const std::int64_t id : task.moves) failures.emplace(id, error);
    }
    for (const std::int64_t id : task.moves)
      release(id, failures.contains(id) ? std::optional(failures.at(id)) : std::nullopt);
    return true;
  });
}

bool Dispatcher::is_free(const catalog::Move& move) {
  const auto has_it = [&](const Task& task) { return std::ranges::contains(task.moves, move.id); };
  const bool set_aside = (move.paused || move.deferred) && !move.urgent();
  if (move.live || set_aside || std::ranges::any_of(tasks_, has_it)) return false;
  // Another try would take whatever space has been freed for the application.
  const bool would_fill = move.stage < Stage::ready && out_of_room_.contains(move.id);
  const std::scoped_lock lock(mutex_);
  return hurried_.erase(move.id) > 0 ||
         (!would_fill && (move.stage != Stage::planned || move.since_created > head_start) &&
          Clock::now() >= not_before_[move.id]);
}

// A source that is down must not keep the other moves waiting.
bool Dispatcher::gates_are_open(pg::Connection& catalog, const catalog::Move& move) {
  not_before_[move.id] = after(gate_gap);
  try {
    return !move::closed_gate(catalog, move, {});
  } catch (const Error& error) {
    if (!catalog.is_open() || error.kind() == ErrorKind::interrupted) throw;
    log::warning("move {}: {}", move.id, error.what());
    not_before_[move.id] = after(retry_gap);
    return false;
  }
}

void Dispatcher::dispatch(pg::Connection& catalog) {
  collect();
  std::vector<std::int64_t> to_switch;
  std::vector<std::int64_t> to_ready;
  for (const catalog::Move& move : catalog::load_open_moves(catalog)) {
    const bool cleaning = std::ranges::contains(tasks_, move.from, &Task::cleaned);
    if ((!move.unfinished() && cleaning) || !is_free(move)) continue;
    if (!move.unfinished()) {
      if (gates_are_open(catalog, move)) clean_up(move);
    } else if (!move.held) {
      to_switch.push_back(move.id);
    } else if (move.stage != Stage::ready) {
      to_ready.push_back(move.id);
    }
  }
  drive(to_switch, move::Goal::switched);
  drive(to_ready, move::Goal::ready);
}

void Dispatcher::drive(const std::vector<std::int64_t>& moves, move::Goal goal) {
  if (moves.empty()) return;
  for (const std::int64_t id : moves) log::info("taking up move {}", id);
  const Ended note = [this](std::int64_t id, std::optional<Error> failure) {
    const std::scoped_lock lock(mutex_);
    ended_.insert_or_assign(id, std::move(failure));
  };
  tasks_.push_back({moves, "", std::async(std::launch::async, [this, moves, goal, note] {
                      catalog::Link link(catalog_url_);
                      return run_moves(link, moves, goal, Rival::await, note);
                    })});
}

void Dispatcher::clean_up(const catalog::Move& move) {
  tasks_.push_back({{move.id}, move.from, std::async(std::launch::async, [this, id = move.id] {
                      const move::CleanupReport report = move::clean_up(catalog_url_, id, {});
                      log::info("move {}: deleted {} old rows", id,
                                format_count(report.rows_deleted));
                      return Failures();
                    })});
}

}  // namespace ballast::control
