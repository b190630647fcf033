#include "move/readiness.h"

#include <algorithm>

#include "move/copy.h"
#include "move/prove.h"
#include "move/reconcile.h"
#include "move/scan_choice.h"
#include "move/start.h"
#include "move/statistics.h"
#include "move/verdict.h"
#include "os/random.h"

namespace ballast::move {
namespace {

// A proof this quick is simply repeated when a held move is taken up again.
constexpr Seconds cheap_proof(60);

void require_no_difference(Job& job) {
  const auto proof = catalog::latest_proof(job.catalog(), job.move().id);
  if (proof && !proof->difference.empty()) throw blocked_by(job.move().id, *proof);
}

void doubt_everything(Leg& leg) {
  for (std::size_t index = 0; index < leg.tables.size(); ++index) leg.follower.unsure.insert(index);
  leg.follower.capture = os::random_token();
  leg.save();
}

void wait_for_turn(Rounds& rounds) {
  wait_for_turn(rounds.job(), [&rounds] { rounds.run(); });
}

}  // namespace

void Readiness::require_unblocked(Job& job) const {
  if (goal_ != Goal::reproved && goal_ != Goal::repaired) require_no_difference(job);
}

void Readiness::reach(Rounds& rounds, const std::set<std::int64_t>& wanted) {
  for (Leg* const leg : rounds.legs()) {
    if (goal_ == Goal::repaired && wanted.contains(leg->job.move().id)) {
      doubt_everything(*leg);
    } else if (!leg->follower.unsure.empty()) {
      require_no_difference(leg->job);  // Reconciling would repair it unasked.
    }
  }
  copy(rounds);
  course_.after_copy(rounds);
  verify(rounds);
  for (const Leg* const leg : rounds.legs())
    leg->job.enter(Stage::ready, "has_turn = false, error = ''");
}

void Readiness::copy(Rounds& rounds) {
  Legs behind = rounds.legs();
  std::erase_if(behind,
                [](const Leg* leg) { return leg->follower.unsure.empty() && leg->all_copied(); });
  if (behind.empty()) return;
  for (Leg* const leg : behind) {
    if (leg->follower.volume.rows == 0 && !leg->all_copied()) require_comparable(*leg);
  }
  wait_for_turn(rounds);
  for (const Leg* const leg : behind) leg->job.enter(Stage::copying);
  for (Leg* const leg : behind) {
    if (!leg->follower.unsure.empty()) reconcile(rounds, *leg);
  }
  copy_remaining(rounds);
}

void Readiness::verify(Rounds& rounds) {
  Legs unproved;
  bool afresh = false;
  for (Leg* const leg : rounds.legs()) {
    Job& job = leg->job;
    const auto proof = catalog::latest_proof(job.catalog(), job.move().id);
    const bool current = proof && proof->holds() && proof->capture == leg->follower.capture;
    const bool repeat =
        !proved_ && (goal_ == Goal::reproved || (current && proof->took < cheap_proof));
    afresh = afresh || repeat;
    if (!current || repeat) unproved.push_back(leg);
    if (current && job.move().stage == Stage::copying) job.enter(Stage::verifying);
  }
  if (unproved.empty()) return;
  wait_for_turn(rounds);
  for (const Leg* const leg : unproved) leg->job.enter(Stage::verifying);
  proved_ = true;
  std::future<void> analyzed = analyze_grown(unproved);
  prove(rounds, unproved, afresh);
  analyzed.get();
}

}  // namespace ballast::move
