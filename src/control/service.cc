#include "control/service.h"

#include <algorithm>
#include <utility>

#include "catalog/catalog.h"
#include "control/heat_sample.h"
#include "os/interrupt.h"
#include "os/log.h"

namespace ballast::control {
namespace {

const Setting heat_sample_every("heat_sample_every", "15m", Setting::duration,
                                "How often serve samples the change streams for 5s, if no router"
                                " reports heat. 0: never");

constexpr Seconds turn(1);
constexpr Seconds sample_length(5);
constexpr Seconds longest_pause(10);
constexpr Seconds stale_after(30);

catalog::Move open_move(pg::Connection& catalog, std::int64_t id, const char* action) {
  catalog::Move move = catalog::load_move(catalog, id);
  if (move.unfinished() || move.stage == Stage::cleaning) return move;
  throw Error(ErrorKind::refused,
              fmt::format("cannot {} move {}: it is {}", action, id, to_string(move.stage)));
}

}  // namespace

Service::Service(std::string catalog_url)
    : catalog_url_(std::move(catalog_url)), dispatcher_(catalog_url_) {
  pg::Connection first = catalog::open(catalog_url_);
  observe(first);
  repeat("watch the fleet", [this](pg::Connection& catalog) { observe(catalog); });
  repeat("take up moves", [this](pg::Connection& catalog) { dispatcher_.dispatch(catalog); });
  repeat("measure and plan",
         [this](pg::Connection& catalog) { dispatcher_.hurry(pilot_.tend(catalog)); });
  repeat("sample heat", [this](pg::Connection& catalog) { sample_if_unrouted(catalog); });
}

void Service::repeat(const char* what, Chore chore) {
  threads_.emplace_back([this, what, chore = std::move(chore)] {
    std::optional<pg::Connection> catalog;
    std::string last_failure;
    for (Seconds pause{}; !os::interrupted();) {
      try {
        os::sleep_for(pause);
        const auto start = Clock::now();
        if (!catalog) catalog = catalog::open(catalog_url_);
        chore(*catalog);
        last_failure.clear();
        // On a large fleet, a chore must not keep the catalog busy.
        pause = std::clamp<Seconds>((Clock::now() - start) * 4, turn, longest_pause);
      } catch (const std::exception& error) {
        if (!os::interrupted() && std::exchange(last_failure, error.what()) != error.what()) {
          log::warning("could not {}: {}", what, error.what());
        }
        catalog.reset();
        pause = std::clamp(pause * 2, turn, longest_pause);
      }
    }
  });
}

void Service::observe(pg::Connection& catalog) {
  catalog.set_deadline(after(stale_after * 2));
  auto seen = std::make_shared<const Observation>(observer_.look(catalog));
  const std::scoped_lock lock(mutex_);
  observation_ = std::move(seen);
  observed_at_ = Clock::now();
}

void Service::sample_if_unrouted(pg::Connection& catalog) {
  const auto seen = view().observation;
  const Seconds gap = seen->fleet.settings.duration(heat_sample_every);
  const bool routed = std::ranges::any_of(
      seen->status.routers, [](const auto& router) { return router.leased && router.live; });
  const bool due = sampled_at_ == Clock::time_point() || Clock::now() - sampled_at_ >= gap;
  if (gap == Seconds(0) || !due || (routed && !seen->heat.sampled && seen->heat.total() >= 1))
    return;
  sampled_at_ = Clock::now();
  try {
    sample_heat(catalog, sample_length, true);
  } catch (const Error& error) {
    if (error.sqlstate() != "55P03") throw;
    log::info("left out a heat sample, since a vacuum or DDL has a table: {}", error.what());
  }
}

Service::View Service::view() const {
  const std::scoped_lock lock(mutex_);
  const Seconds age = Clock::now() - observed_at_;
  return {observation_,
          age < stale_after ? "" : "The catalog has not answered for " + format_duration(age) + ".",
          pilot_.report()};
}

void Service::pause(std::int64_t move) {
  pg::Connection catalog = catalog::open(catalog_url_);
  catalog::set_paused(catalog, open_move(catalog, move, "pause").id, true);
}

void Service::resume(std::int64_t move) {
  pg::Connection catalog = catalog::open(catalog_url_);
  catalog::set_paused(catalog, open_move(catalog, move, "resume").id, false);
  catalog::set_deferred(catalog, move, false);
  dispatcher_.hurry({move});
}

void Service::abort(std::int64_t move) {
  pg::Connection catalog = catalog::open(catalog_url_);
  if (!catalog::request_abort(catalog, move)) catalog::require_aborted(catalog, move);
  dispatcher_.hurry({move});
}

void Service::approve(const std::string& proposal) {
  pg::Connection catalog = catalog::open(catalog_url_);
  dispatcher_.hurry(pilot_.approve(catalog, proposal));
}

}  // namespace ballast::control
