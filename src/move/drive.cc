#include "move/drive.h"

#include <fmt/core.h>

#include <algorithm>

#include "move/course.h"
#include "move/readiness.h"
#include "move/retry.h"
#include "move/start.h"
#include "move/whole/leaves.h"
#include "os/log.h"
#include "os/parallel.h"

namespace ballast::move {
namespace {

using catalog::Abandon;
using catalog::Move;
using Failures = std::map<std::int64_t, Error>;

// Drives one convoy. A job leaves it as soon as its move is finished.
class Driver {
 public:
  Driver(const std::string& catalog_url, const std::vector<std::int64_t>& moves,
         const std::set<std::int64_t>& wanted, Course& course, Goal goal)
      : course_(course), readiness_(course, goal), goal_(goal) {
    for (const std::int64_t id : moves) {
      convoy_.push_back(std::make_unique<Job>(catalog_url, id));
      if (wanted.contains(id)) wanted_.insert(id);
    }
  }

  Failures run() {
    try {
      keep_trying(convoy_, [this] { attempt(); });
    } catch (const std::exception& failure) {
      const auto* const error = dynamic_cast<const Error*>(&failure);
      for (const std::int64_t id : wanted_) {
        failures_.emplace(id,
                          error != nullptr ? *error : Error(ErrorKind::database, failure.what()));
      }
    }
    course_.leave();
    return failures_;
  }

 private:
  void attempt() {
    settle();  // First, since a slice that the map has given away needs only its target.
    for (const auto& job : convoy_) {
      if (job->move().stage == Stage::planned) continue;
      try {
        course_.recover(*job);
      } catch (const Abandon& cause) {
        abandon({job.get()}, cause);
      }
    }
    while (settle()) {
      if (fatal_) throw Error(*fatal_);
      advance_or_abandon();
      if (goal_ != Goal::switched) return;
    }
  }

  // Finishes the moves that are past their switch or being undone; one's failure stops no other.
  // Says whether any wanted move is left.
  bool settle() {
    const auto follows = [](const auto& job) { return before_switch(job->move().stage); };
    const bool any_follows = std::ranges::any_of(convoy_, follows);
    if (!any_follows) capture_.reset();
    std::exception_ptr failure;
    std::erase_if(convoy_, [&](const auto& job) {
      if (follows(job)) return false;
      try {
        finish(*job);
        return true;
      } catch (const Error& error) {
        // Aborting its move is how a convoy goes on without a target that is down.
        if (any_follows && error.kind() == ErrorKind::connection_lost &&
            job->move().stage == Stage::aborting && !job->ownerless()) {
          wanted_.erase(job->move().id);
          failures_.emplace(job->move().id, error);
          return true;
        }
        if (!failure) failure = std::current_exception();
        return false;
      }
    });
    if (failure) std::rethrow_exception(failure);
    return !wanted_.empty();
  }

  void finish(Job& job) {
    const Move& move = job.move();
    if (!capture_) job.keep_session(0);
    if (published(move.stage) && move.unfinished()) course_.complete(job);
    if (move.stage == Stage::aborting) course_.revert(job);
    wanted_.erase(move.id);
    const auto cause = abandoned_.find(move.id);
    if (cause == abandoned_.end() || published(move.stage)) return;
    const Error& error = cause->second;
    const std::string undone = fmt::format(
        R"(Move {} has been undone, and shard "{}" still owns its rows.)", move.id, move.from);
    failures_.emplace(
        move.id,
        Error(error.kind(), error.what(),
              error.detail().empty() ? undone : error.detail() + " " + undone, error.hint()));
  }

  void advance_or_abandon() {
    Job& first = *convoy_.front();
    try {
      advance();
    } catch (const Abandon& cause) {
      // An abort is for the moves that it names; any other cause is for all.
      std::vector<Job*> aborted = jobs();
      std::erase_if(aborted, [](Job* job) {
        return catalog::load_move(job->catalog(), job->move().id).stage != Stage::aborting;
      });
      abandon(aborted.empty() ? jobs() : aborted, cause);
    } catch (const Error& error) {
      if (dynamic_cast<const Restart*>(&error) != nullptr ||
          dynamic_cast<const Deferred*>(&error) != nullptr)
        throw;
      // A slice without an owner gets one before the worker gives up.
      if (!error.transient() && std::ranges::any_of(convoy_, &Job::ownerless)) {
        fatal_ = error;
        throw Restart(error.what());
      }
      if (course_.outlasts(first, error)) throw Restart(error.what());
      if (error.sqlstate().empty() && !attached_ &&
          (error.kind() == ErrorKind::timed_out || error.kind() == ErrorKind::refused) &&
          std::ranges::all_of(jobs(), copied_nothing)) {
        abandon(jobs(), error);
      }
      // A full disk must not fill the source's too.
      if (error.sqlstate().starts_with("53")) {
        capture_.reset();
        if (first.control(Side::source).is_open()) drop_capture(first);
        std::ranges::for_each(jobs(), free_twins);
      }
      throw;
    }
  }

  [[noreturn]] void abandon(const std::vector<Job*>& jobs, const Error& cause) {
    for (Job* const job : jobs) {
      abandoned_.insert_or_assign(job->move().id, cause);
      if (!job->claim().orders().abort) job->claim().record_error(cause.what());
      job->claim().set_stage(Stage::aborting, "paused = false");
    }
    throw Restart(cause.what());
  }

  static void free_twins(Job* job) {
    try {
      drop_twins(job->control(Side::target), job->move().id);
    } catch (const Error& error) {
      log::debug("move {}: could not drop its twins: {}", job->move().id, error.what());
    }
  }

  // A move that cannot even begin leaves nothing behind.
  static bool copied_nothing(Job* job) {
    return job->move().stage == Stage::copying &&
           job->control(Side::target)
               .query("SELECT FROM ballast.copied WHERE move = $1", {job->move().id})
               .empty();
  }

  // To `ready`, and then through the switch of one move if that is the goal.
  void advance() {
    for (const auto& job : convoy_) {
      if (job->move().stage == Stage::planned) start(*job, [&] { course_.before_start(*job); });
      job->set_ownerless(false);
      if (job->move().stage == Stage::switching) job->enter(Stage::ready);
      job->check();
      readiness_.require_unblocked(*job);
      course_.prepare(*job);
    }
    convoy_.front()->start_throttle({Side::source, Side::target}, jobs());
    if (course_.go_without_rounds(*convoy_.front(), goal_)) return;
    Rounds rounds(convoy_, capture_);
    attached_ = true;
    readiness_.reach(rounds, wanted_);
    if (goal_ != Goal::switched) return;
    course_.switch_over(rounds, **std::ranges::find_if(rounds.legs(), [this](const Leg* leg) {
                          return wanted_.contains(leg->job.move().id);
                        }));
  }

  [[nodiscard]] std::vector<Job*> jobs() const {
    std::vector<Job*> all;
    std::ranges::transform(convoy_, std::back_inserter(all), &std::unique_ptr<Job>::get);
    return all;
  }

  Course& course_;
  Readiness readiness_;
  Goal goal_;
  Convoy convoy_;
  std::set<std::int64_t> wanted_;  // Those that are not finished yet.
  std::unique_ptr<Capture> capture_;
  std::optional<Error> fatal_;
  Failures abandoned_;
  Failures failures_;
  bool attached_ = false;
};

}  // namespace

Failures drive(const std::string& catalog_url, const std::vector<Move>& party,
               const std::set<std::int64_t>& moves, Goal goal) {
  std::set<std::int64_t> wanted = moves;
  const bool copying = std::ranges::any_of(party, [&](const Move& move) {
    return moves.contains(move.id) && before_switch(move.stage);
  });
  std::map<std::int64_t, std::vector<std::int64_t>> convoys;
  for (const Move& move : party) {
    if (move.kind == catalog::Kind::rekey) wanted.insert(move.id);
    if (wanted.contains(move.id) || (copying && before_switch(move.stage)))
      convoys[move.convoy].push_back(move.id);
  }
  if (convoys.empty()) return {};
  const std::unique_ptr<Course> course = course_of(party.front(), convoys.size());
  std::vector<Failures> each(convoys.size());
  os::in_parallel(
      convoys.size(),
      [&](std::size_t index) {
        each[index] = Driver(catalog_url,
                             std::next(convoys.begin(), static_cast<std::ptrdiff_t>(index))->second,
                             wanted, *course, goal)
                          .run();
      },
      convoys.size());
  Failures failures;
  for (Failures& some : each) failures.merge(some);
  return failures;
}

}  // namespace ballast::move
