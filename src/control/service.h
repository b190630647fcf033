#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "control/dispatcher.h"
#include "control/observer.h"
#include "control/pilot.h"

namespace ballast::control {

// The work of `ballast serve`. It outlives any outage of a server, and ends with an interrupt,
// which the destructor waits for. Safe from any thread.
class Service {
 public:
  struct View {
    std::shared_ptr<const Observation> observation;  // The last that succeeded; never null.
    std::string problem;                             // Why it is not current, if it is not.
    Pilot::Report pilot;
  };

  // Fails if the first look at the fleet does.
  explicit Service(std::string catalog_url);

  [[nodiscard]] View view() const;

  // These fail with `invalid` or `refused`.
  void pause(std::int64_t move);
  void resume(std::int64_t move);
  void abort(std::int64_t move);
  void approve(const std::string& proposal);

 private:
  using Chore = std::function<void(pg::Connection& catalog)>;

  void repeat(const char* what, Chore chore);
  void observe(pg::Connection& catalog);
  void sample_if_unrouted(pg::Connection& catalog);

  std::string catalog_url_;
  Observer observer_;
  Pilot pilot_;
  Dispatcher dispatcher_;
  Clock::time_point sampled_at_;
  mutable std::mutex mutex_;  // Guards the next two.
  std::shared_ptr<const Observation> observation_;
  Clock::time_point observed_at_;
  std::vector<std::jthread> threads_;
};

}  // namespace ballast::control
