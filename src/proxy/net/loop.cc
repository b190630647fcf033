#include "proxy/net/loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <system_error>
#include <thread>
#include <utility>

#include "proxy/net/socket.h"

namespace ballast::proxy {
namespace {

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

}  // namespace

Loop::Loop()
    : epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      doorbell_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {
  epoll_event event{EPOLLIN | EPOLLET, {.u64 = static_cast<std::uint64_t>(doorbell_)}};
  checked(epoll_ctl(epoll_, EPOLL_CTL_ADD, doorbell_, &event), "epoll_ctl");
}

Loop::~Loop() {
  std::unique_lock lock(mutex_);
  background_ended_.wait(lock, [this] { return in_background_ == 0; });
  close(doorbell_);
  close(epoll_);
}

void Loop::turn(Seconds limit) {
  if (!timers_.empty()) {
    limit = std::clamp<Seconds>(timers_.begin()->first - Clock::now(), Seconds(0), limit);
  }
  std::array<epoll_event, 256> events;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const int count =
      epoll_wait(epoll_, events.data(), events.size(), static_cast<int>(whole_milliseconds(limit)));
  now_ = Clock::now();
  for (int index = 0; index < count; ++index) {
    const std::uint64_t tag = events[index].data.u64;
    const auto descriptor = static_cast<int>(tag);
    if (descriptor == doorbell_) {
      run_posted();
    } else if (const Slot slot = slots_[descriptor];
               slot.socket != nullptr && slot.generation == tag >> 32) {
      slot.socket->handle(events[index].events);
    }
  }
  // Bounded, so that sessions which keep yielding cannot starve the sockets.
  for (std::size_t left = timers_.size();
       left > 0 && !timers_.empty() && timers_.begin()->first <= now_; --left) {
    timers_.begin()->second->wake();
  }
  send_queued();
}

void Loop::send_queued() {
  for (Socket* const socket : to_send_) {
    // Its owner may be waiting for it to catch up, and no event would tell.
    if (socket->unsent() > Socket::small_output && socket->waiter_ != nullptr)
      socket->waiter_->wake_soon();
  }
  sender_.send(to_send_);
  for (Socket* const socket : to_send_) {
    socket->queued_ = false;
    socket->send_now();
  }
  to_send_.clear();
}

void Loop::post(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  posted_.push_back(std::move(work));
  eventfd_write(doorbell_, 1);
}

void Loop::run_posted() {
  std::vector<std::function<void()>> posted;
  {
    const std::scoped_lock lock(mutex_);
    posted.swap(posted_);
  }
  for (const auto& work : posted) work();
}

void Loop::in_background(std::function<void()> blocking, std::function<void()> done) {
  const std::scoped_lock counted(mutex_);
  std::thread([this, blocking = std::move(blocking), done = std::move(done)]() mutable {
    std::exchange(blocking, nullptr)();
    post(std::move(done));
    const std::scoped_lock lock(mutex_);
    --in_background_;
    background_ended_.notify_all();
  }).detach();
  ++in_background_;
}

void Loop::watch(Socket& socket) {
  const auto descriptor = static_cast<std::size_t>(socket.descriptor());
  if (descriptor >= slots_.size()) slots_.resize(descriptor + 1);
  Slot& slot = slots_[descriptor];
  epoll_event event{EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                    {.u64 = std::uint64_t{++slot.generation} << 32 | descriptor}};
  checked(epoll_ctl(epoll_, EPOLL_CTL_ADD, socket.descriptor(), &event), "epoll_ctl");
  slot.socket = &socket;
}

void Loop::forget(const Socket& socket) {
  epoll_ctl(epoll_, EPOLL_CTL_DEL, socket.descriptor(), nullptr);
  slots_[socket.descriptor()].socket = nullptr;
}

void Waiter::wake() {
  cancel_timer();
  if (sleeper_) std::exchange(sleeper_, {}).resume();
}

void Waiter::wake_at(Clock::time_point time) {
  if (timer_ && (*timer_)->first <= time) return;
  cancel_timer();
  timer_ = loop_.timers_.emplace(time, this);
}

void Waiter::cancel_timer() {
  if (timer_) loop_.timers_.erase(*timer_);
  timer_.reset();
}

}  // namespace ballast::proxy
