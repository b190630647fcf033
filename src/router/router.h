#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "catalog/routers.h"
#include "router/view.h"

namespace ballast::router {

using Positions = std::map<std::string, Position, std::less<>>;  // By canonical key.

[[nodiscard]] Seconds lease_of(const View& view);

// Follows the catalog on a thread of its own, and keeps a lease there. While the lease runs, no
// slice switches unless this router's view shows it as moving. Safe from any thread; each thread
// looks keys up through a Reader.
class Router {
 public:
  // Fails unless the first view loads. Later outages of the catalog only end the lease.
  // `writes_both` promises that every write goes through Session::write_both(). No dual-write move
  // starts while a router runs that does not.
  Router(std::string catalog_url, std::string name, bool writes_both = false);
  // Gives the lease back, so destroy it only when no result is on its way.
  ~Router();
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;

  [[nodiscard]] std::shared_ptr<const View> view() const;
  [[nodiscard]] bool leased() const;
  // Unique among all routers.
  [[nodiscard]] std::string id() const { return state_.name + " " + state_.instance; }

  // For a key function that only a server can evaluate: asks the first shard that answers.
  [[nodiscard]] Positions ask_positions(const View& view, const std::vector<std::string>& keys);

 private:
  friend class Reader;

  void follow(const std::stop_token& stop);
  void connect();
  void refresh();
  void send_samples();

  const std::string catalog_url_;
  catalog::RouterState state_;
  std::optional<pg::Connection> catalog_;

  mutable std::mutex mutex_;
  std::shared_ptr<const View> view_;
  std::map<std::uint32_t, std::vector<std::string>> samples_;
  std::atomic<const View*> latest_ = nullptr;
  std::atomic<std::int64_t> lease_end_ns_ = 0;

  std::mutex asking_;
  std::optional<pg::Connection> asked_;

  std::jthread follower_;
};

// One thread's access to a Router, which must outlive it.
class Reader {
 public:
  explicit Reader(Router& router) : router_(router), view_(router.view()) {}

  [[nodiscard]] Router& router() const { return router_; }

  // The latest view. One atomic load, unless there is a new one to pick up.
  const std::shared_ptr<const View>& view() {
    if (router_.latest_.load() != view_.get()) view_ = router_.view();
    return view_;
  }

  // Where only a server can evaluate the key function: the positions that it has given under
  // `view`. The caller adds to them, and they are forgotten when there are too many.
  [[nodiscard]] Positions& asked_positions(const View& view);

  // Whether a result that `shard` gave without a guard, for a key routed under `used`, is sure to
  // be current. Ask once the result has arrived.
  [[nodiscard]] bool vouches_for(const View& used, ShardId shard, std::string_view key,
                                 Position position);

  // Offers a share of the keys read on moving slices for double reads.
  void note_read(const View& view, Route route, std::string_view key);

 private:
  Router& router_;
  std::shared_ptr<const View> view_;
  Positions positions_;
  KeyFunction remembered_under_;
  std::uint32_t moving_reads_ = 0;
};

// Calls `ask` with the connection that is kept, if that is still to a shard, or else one to the
// first shard that answers.
void ask_any_shard(const Fleet& fleet, std::optional<pg::Connection>& kept,
                   const std::function<void(pg::Connection&)>& ask);

// Paces the tries after BA001.
class Backoff {
 public:
  // How long to wait now, or nothing once the tries have taken too long.
  [[nodiscard]] std::optional<Seconds> next();
  [[nodiscard]] bool retrying() const { return tries_ > 0; }

 private:
  int tries_ = 0;
  Clock::time_point deadline_;
};

}  // namespace ballast::router
