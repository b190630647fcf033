#include "control/scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "catalog/moves.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "os/parallel.h"
#include "shard/shard.h"
#include "shard/transfer.h"

namespace ballast::control {
namespace {

using catalog::Move;

const Setting max_moves{"max_moves", "4", Setting::count,
                        "The most moves that one worker runs at once"};

class Scheduler {
 public:
  Scheduler(const std::string& catalog_url, const std::vector<std::int64_t>& moves, move::Goal goal)
      : url_(catalog_url),
        goal_(goal),
        wanted_(moves.begin(), moves.end()),
        catalog_(catalog::open(catalog_url)),
        most_(std::max<std::int64_t>(1, catalog::load_fleet(catalog_).settings.count(max_moves))) {}

  std::map<std::int64_t, Error> run(Rival rival) {
    const std::vector<Move> open = catalog::load_open_moves(catalog_);
    // A second worker for the same moves is turned away; one that finds work of its own stays.
    shares_ =
        rival == Rival::await ||
        (wanted_.size() > 1 && std::any_of(open.begin(), open.end(), [this](const Move& move) {
           return wanted_.contains(move.id) && !move.live;
         }));
    std::unique_lock lock(mutex_);
    for (look(open); !running_.empty() || (!wanted_.empty() && !os::interrupted());) {
      ended_.wait_for(lock, Seconds(0.1));
      if (!wanted_.empty() && !os::interrupted()) look_again();
    }
    lock.unlock();
    for (const std::int64_t id : wanted_)
      failures_.emplace(id, Error(ErrorKind::interrupted, "interrupted"));
    return failures_;
  }

 private:
  void look_again() {
    try {
      if (!catalog_.is_open()) catalog_ = catalog::open(url_);
      look(catalog::load_open_moves(catalog_));
      lost_since_.reset();
    } catch (const Error& error) {
      if (!lost_since_) lost_since_ = Clock::now();
      if (Clock::now() - *lost_since_ < std::chrono::minutes(1)) return;
      for (const std::int64_t id : std::exchange(wanted_, {})) failures_.emplace(id, error);
    }
  }

  void look(const std::vector<Move>& open) {
    std::set<std::string> sending;
    std::set<std::string> receiving;
    const auto occupy = [&](const Move& move) {
      sending.insert(move.from);
      receiving.insert(move.to);
    };
    for (const Move& move : open) {
      if (move.has_turn || (running_.contains(move.id) && move.stage < Stage::ready)) occupy(move);
    }
    std::set<std::int64_t> waiting;
    for (const Move& move : open) {
      if (!wanted_.contains(move.id) || !move.unfinished()) continue;
      if (goal_ == move::Goal::ready && move.stage == Stage::ready && !move.live) continue;
      const bool copies = move.stage < Stage::ready;
      const bool blocked = copies && (sending.contains(move.from) || receiving.contains(move.to));
      // Its slice may have no owner, so nothing holds it up.
      const bool urgent = move.stage >= Stage::switching;
      if (move.deferred && !urgent) {
        log::info("move {} is deferred; \"ballast resume {}\" goes on with it", move.id, move.id);
      } else if (move.live ? shares_ : !urgent && (blocked || std::ssize(running_) >= most_)) {
        waiting.insert(move.id);
      } else {
        start(move.id);
        if (copies) occupy(move);
      }
    }
    wanted_ = std::move(waiting);
  }

  void start(std::int64_t id) {
    running_.insert(id);
    threads_.emplace_back([this, id] {
      std::optional<Error> failure;
      try {
        move::drive(url_, id, goal_);
      } catch (const Error& error) {
        failure = error;
      } catch (const std::exception& error) {
        failure.emplace(ErrorKind::database, error.what());
      }
      const std::scoped_lock lock(mutex_);
      running_.erase(id);
      if (failure && failure->kind() == ErrorKind::superseded && shares_) {
        wanted_.insert(id);
      } else if (failure) {
        failures_.emplace(id, *failure);
      }
      ended_.notify_all();
    });
  }

  const std::string url_;
  const move::Goal goal_;
  std::set<std::int64_t> wanted_;  // Neither running here nor finished.
  pg::Connection catalog_;
  std::int64_t most_;
  bool shares_ = false;
  std::optional<Clock::time_point> lost_since_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::set<std::int64_t> running_;
  std::map<std::int64_t, Error> failures_;
  std::vector<std::jthread> threads_;
};

// Neither matters for ownership, so a shard that is down is left for the next time.
void tidy_shards(const std::string& catalog_url) {
  pg::Connection catalog = catalog::open(catalog_url);
  const Fleet fleet = catalog::load_fleet(catalog);
  const Map map = catalog::load_map_for(catalog, {});
  os::in_parallel(fleet.shards.size(), [&](std::size_t index) {
    try {
      pg::Connection connection = shard::open(fleet, fleet.shards[index].name);
      shard::tell_of_map(connection, map);
      shard::retire_fences(connection, fleet.key, Seconds(0.05));
    } catch (const Error& error) {
      log::debug("could not tell a shard of the map: {}", error.what());
    }
  });
}

}  // namespace

std::map<std::int64_t, Error> run_moves(const std::string& catalog_url,
                                        const std::vector<std::int64_t>& moves, move::Goal goal,
                                        Rival rival) {
  std::map<std::int64_t, Error> failures = Scheduler(catalog_url, moves, goal).run(rival);
  try {
    if (goal == move::Goal::switched && failures.size() < moves.size()) tidy_shards(catalog_url);
  } catch (const Error& error) {
    log::debug("could not tell the shards of the map: {}", error.what());
  }
  return failures;
}

}  // namespace ballast::control
