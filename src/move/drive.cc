#include "move/drive.h"

#include <fmt/core.h>

#include "move/copy.h"
#include "move/cutover.h"
#include "move/prove.h"
#include "move/reconcile.h"
#include "move/retry.h"
#include "move/settle.h"
#include "move/start.h"
#include "os/random.h"

namespace ballast::move {
namespace {

using catalog::Abandon;

// A proof this quick is simply repeated when a held move is taken up again.
constexpr Seconds cheap_proof(60);

class Driver {
 public:
  Driver(const std::string& catalog_url, std::int64_t move, Goal goal)
      : job_(catalog_url, move), goal_(goal) {}

  void run() {
    keep_trying(job_, [this] { attempt(); });
    if (abandoned_) {
      const std::string undone =
          fmt::format(R"(Move {} has been undone, and shard "{}" still owns its rows.)",
                      job_.move().id, job_.move().from);
      throw Abandon({abandoned_->kind(), abandoned_->what(),
                     abandoned_->detail().empty() ? undone : abandoned_->detail() + " " + undone,
                     abandoned_->hint()});
    }
  }

 private:
  void attempt() {
    try {
      if (before_switch(job_.move().stage)) advance();
    } catch (const Abandon& cause) {
      abandon(cause);
    } catch (const Error& error) {
      if (dynamic_cast<const Restart*>(&error) == nullptr &&
          dynamic_cast<const Deferred*>(&error) == nullptr && error.sqlstate().empty() &&
          !attached_ &&
          (error.kind() == ErrorKind::timed_out || error.kind() == ErrorKind::refused) &&
          copied_nothing()) {
        abandon(error);
      }
      // A full disk must not fill the source's too.
      if (error.sqlstate().starts_with("53")) release_source();
      throw;
    }
    const Stage stage = job_.move().stage;
    if (!job_.move().unfinished() || before_switch(stage)) return;
    capture_.reset();
    job_.keep_session(0);
    if (stage == Stage::aborting) {
      undo(job_);
    } else {
      abandoned_.reset();
      hand_over(job_);
    }
  }

  [[noreturn]] void abandon(const Error& cause) {
    abandoned_ = cause;
    if (!job_.claim().orders().abort) job_.claim().record_error(cause.what());
    job_.claim().set_stage(Stage::aborting, "paused = false");
    throw Restart(cause.what());
  }

  // A move that cannot even begin leaves nothing behind.
  bool copied_nothing() {
    return job_.move().stage == Stage::copying &&
           job_.control(Side::target)
               .query("SELECT FROM ballast.copied WHERE move = $1", {job_.move().id})
               .empty();
  }

  void release_source() {
    capture_.reset();
    if (job_.control(Side::source).is_open()) drop_capture(job_);
  }

  void advance() {
    if (job_.move().stage == Stage::planned) start(job_);
    if (job_.state(Side::source).switched) {
      finish_interrupted_switch(job_);
      return;
    }
    job_.set_ownerless(false);
    if (job_.move().stage == Stage::switching) job_.enter(Stage::ready);
    job_.check();
    std::optional<catalog::Proof> proof = catalog::latest_proof(job_.catalog(), job_.move().id);
    const bool blocked = proof && !proof->difference.empty();
    if (blocked && goal_ != Goal::reproved && goal_ != Goal::repaired)
      throw blocked_by(job_.move().id, *proof);

    job_.start_throttle({Side::source, Side::target});
    Rounds rounds(job_, capture_);
    attached_ = true;
    if (goal_ == Goal::repaired) doubt_everything(rounds);
    if (blocked && goal_ != Goal::repaired && !rounds.follower().unsure.empty())
      throw blocked_by(job_.move().id, *proof);

    if (!rounds.follower().unsure.empty() || !rounds.all_copied()) {
      wait_for_turn(job_, [&rounds] { rounds.run(); });
      job_.enter(Stage::copying);
      if (!rounds.follower().unsure.empty()) reconcile(rounds);
      copy_remaining(rounds);
    }
    verify(rounds, proof);
    job_.enter(Stage::ready, "has_turn = false, error = ''");
    if (goal_ == Goal::switched) cut_over(rounds);
  }

  void doubt_everything(Rounds& rounds) {
    Follower& follower = rounds.follower();
    for (std::size_t index = 0; index < follower.copied.size(); ++index)
      follower.unsure.insert(index);
    follower.capture = os::random_token();
    save_follower(job_, follower);
  }

  void verify(Rounds& rounds, const std::optional<catalog::Proof>& proof) {
    const bool current = proof && proof->holds() && proof->capture == rounds.follower().capture;
    const bool repeat =
        !proved_ && (goal_ == Goal::reproved || (current && proof->took < cheap_proof));
    if (current && !repeat) {
      if (job_.move().stage == Stage::copying) job_.enter(Stage::verifying);
      return;
    }
    wait_for_turn(job_, [&rounds] { rounds.run(); });
    job_.enter(Stage::verifying);
    proved_ = true;
    prove(rounds, repeat);
  }

  Job job_;
  Goal goal_;
  std::unique_ptr<Capture> capture_;
  std::optional<Error> abandoned_;
  bool attached_ = false;
  bool proved_ = false;  // This worker has begun a proof of its own.
};

}  // namespace

void drive(const std::string& catalog_url, std::int64_t move, Goal goal) {
  Driver(catalog_url, move, goal).run();
}

}  // namespace ballast::move
