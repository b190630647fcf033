#pragma once

#include <condition_variable>
#include <coroutine>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "core/units.h"
#include "proxy/net/batch_sender.h"

namespace ballast::proxy {

class Socket;
class Waiter;

// One thread's events. It is written on edge-triggered epoll because a query then costs one read
// and one write in each direction, and no other call than the wait itself.
class Loop {
 public:
  Loop();
  // Waits for background work.
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  // Handles the events that are due, waiting up to `limit` for one.
  void turn(Seconds limit);
  // The time at which this turn began.
  [[nodiscard]] Clock::time_point now() const { return now_; }

  // Runs `work` on the loop's thread. The only call that is safe from other threads.
  void post(std::function<void()> work);
  // Runs `blocking` on a thread of its own, and then `done` on the loop's. Neither may throw.
  void in_background(std::function<void()> blocking, std::function<void()> done);

 private:
  friend class Socket;
  friend class Waiter;
  using Timers = std::multimap<Clock::time_point, Waiter*>;

  void watch(Socket& socket);
  void forget(const Socket& socket);
  void run_posted();
  void send_queued();

  struct Slot {
    Socket* socket = nullptr;
    std::uint32_t generation = 0;  // Tells a reused descriptor from the one that an event is for.
  };

  int epoll_;
  int doorbell_;
  std::vector<Slot> slots_;
  std::vector<Socket*> to_send_;
  BatchSender sender_;
  Timers timers_;
  Clock::time_point now_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable background_ended_;
  std::vector<std::function<void()>> posted_;
  int in_background_ = 0;
};

// Where a coroutine sleeps. It may be woken for any reason, so it waits in a loop on a condition.
class Waiter {
 public:
  explicit Waiter(Loop& loop) : loop_(loop) {}
  ~Waiter() { cancel_timer(); }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  struct Sleep : std::suspend_always {
    Waiter* waiter;
    void await_suspend(std::coroutine_handle<> sleeper) const { waiter->sleeper_ = sleeper; }
  };
  [[nodiscard]] Sleep sleep() { return {{}, this}; }
  [[nodiscard]] Sleep sleep_until(Clock::time_point time) {
    wake_at(time);
    return sleep();
  }

  // Wakes the sleeper later in this turn of the loop.
  void wake_soon() { wake_at({}); }

 private:
  friend class Loop;
  friend class Socket;

  void wake();
  void wake_at(Clock::time_point time);
  void cancel_timer();

  Loop& loop_;
  std::coroutine_handle<> sleeper_;
  std::optional<Loop::Timers::iterator> timer_;
};

}  // namespace ballast::proxy
