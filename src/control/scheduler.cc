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

std::vector<Move> companions_of(const Move& named, std::vector<Move> open) {
  std::erase_if(
      open, [&named](const Move& move) { return !move.unfinished() || !move.travels_with(named); });
  return open;
}

class Scheduler {
 public:
  Scheduler(catalog::Link& link, const std::vector<std::int64_t>& moves, move::Goal goal,
            Ended tell)
      : link_(link), goal_(goal), tell_(std::move(tell)), wanted_(moves.begin(), moves.end()) {}

  std::map<std::int64_t, Error> run(Rival rival) {
    std::vector<Move> open;
    link_.visit([&](pg::Connection& catalog) {
      most_ = std::max<std::int64_t>(1, catalog::load_fleet(catalog).settings.count(max_moves));
      open = catalog::load_open_moves(catalog);
    });
    // A second worker for the same moves is turned away; one that finds work of its own stays.
    shares_ = rival == Rival::await ||
              (parties_of(open).size() > 1 && std::ranges::any_of(open, [this](const Move& move) {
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
      look(catalog::load_open_moves(link_.session()));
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
    for (const std::vector<const Move*>& party : parties_of(open)) {
      const auto any = [&party](const auto& test) {
        return std::ranges::any_of(party, test,
                                   [](const Move* move) -> const Move& { return *move; });
      };
      const bool live = any([](const Move& move) { return move.live; });
      const bool blocked = any([&](const Move& move) {
        return move.stage < Stage::ready &&
               (sending.contains(move.from) || receiving.contains(move.to));
      });
      const bool urgent = any(&Move::urgent);
      std::set<std::int64_t> ids;
      for (const Move* const move : party) ids.insert(move->id);
      if (party.front()->deferred && !urgent) {
        log::info("move {0} is deferred; \"ballast resume {0}\" goes on with it", *ids.begin());
      } else if (live ? shares_ : !urgent && (blocked || parties_ >= most_)) {
        waiting.merge(ids);
      } else {
        start(ids, companions_of(*party.front(), open));
        for (const Move* const move : party) {
          if (move->stage < Stage::ready) occupy(*move);
        }
      }
    }
    for (const std::int64_t id : wanted_) {
      if (tell_ && !waiting.contains(id) && !running_.contains(id)) tell_(id, std::nullopt);
    }
    wanted_ = std::move(waiting);
  }

  // The wanted moves that have work left, with those that travel together side by side.
  [[nodiscard]] std::vector<std::vector<const Move*>> parties_of(
      const std::vector<Move>& open) const {
    std::vector<std::vector<const Move*>> parties;
    for (const Move& move : open) {
      if (!wanted_.contains(move.id) || !move.unfinished()) continue;
      if (goal_ == move::Goal::ready && move.stage == Stage::ready && !move.live) continue;
      const auto party = std::ranges::find_if(
          parties, [&move](const auto& others) { return others.front()->travels_with(move); });
      (party == parties.end() ? parties.emplace_back() : *party).push_back(&move);
    }
    return parties;
  }

  void start(const std::set<std::int64_t>& ids, std::vector<Move> party) {
    running_.insert(ids.begin(), ids.end());
    ++parties_;
    threads_.emplace_back([this, ids, party = std::move(party)] {
      std::map<std::int64_t, Error> failures;
      try {
        failures = move::drive(link_.url(), party, ids, goal_);
      } catch (const Error& error) {
        for (const std::int64_t id : ids) failures.emplace(id, error);
      }
      const std::scoped_lock lock(mutex_);
      --parties_;
      for (const std::int64_t id : ids) running_.erase(id);
      for (const auto& [id, failure] : failures) {
        if (failure.kind() == ErrorKind::superseded && shares_) {
          wanted_.insert(id);
        } else {
          failures_.emplace(id, failure);
        }
      }
      for (const std::int64_t id : ids) {
        if (tell_ && !wanted_.contains(id))
          tell_(id, failures.contains(id) ? std::optional(failures.at(id)) : std::nullopt);
      }
      ended_.notify_all();
    });
  }

  catalog::Link& link_;
  const move::Goal goal_;
  const Ended tell_;
  std::set<std::int64_t> wanted_;  // Neither running here nor finished.
  std::int64_t most_ = 1;
  bool shares_ = false;
  std::optional<Clock::time_point> lost_since_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::set<std::int64_t> running_;
  std::int64_t parties_ = 0;
  std::map<std::int64_t, Error> failures_;
  std::vector<std::jthread> threads_;
};

// Neither matters for ownership, so a shard that is down is left for the next time.
void tidy_shards(pg::Connection& catalog) {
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

std::map<std::int64_t, Error> run_moves(catalog::Link& catalog,
                                        const std::vector<std::int64_t>& moves, move::Goal goal,
                                        Rival rival, const Ended& ended) {
  std::map<std::int64_t, Error> failures = Scheduler(catalog, moves, goal, ended).run(rival);
  try {
    if (goal == move::Goal::switched && failures.size() < moves.size())
      catalog.visit(tidy_shards, Seconds(0));
  } catch (const Error& error) {
    log::debug("could not tell the shards of the map: {}", error.what());
  }
  return failures;
}

}  // namespace ballast::control
