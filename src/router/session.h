#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "router/heat.h"
#include "router/login.h"
#include "router/router.h"

namespace ballast::router {

// One thread's connections to the shards, for an application that links the router. The keys that
// it takes are text, and a time without a zone is in UTC. Every call fails with an Error.
// A salted key also needs `salt`: its second column's value, as PostgreSQL prints it.
class Session {
 public:
  using SaltValue = std::optional<std::string_view>;

  // `login` is a libpq connection string, such as "user=app", that overrides each shard's address.
  Session(Router& router, const std::string& login, HeatRecorder* heat = nullptr);

  // The owner's name, valid until the next call.
  [[nodiscard]] const std::string& locate(std::string_view key, SaltValue salt = {});

  // Calls `work` once, inside a transaction on the key's owner that holds off the key's cutover,
  // and commits. An exception from `work` rolls it back.
  void transact(std::string_view key, const std::function<void(pg_conn*)>& work,
                const std::string& begin = "BEGIN", SaltValue salt = {});

  // Runs one SELECT that is limited to the key, perhaps twice. It costs no guard unless the key is
  // moving or the lease has run out. A null parameter is NULL.
  [[nodiscard]] pg::Result read(std::string_view key, const char* query,
                                const std::vector<const char*>& parameters, SaltValue salt = {});

 private:
  struct Place {
    std::shared_ptr<const View> view;
    std::string key;  // Canonical.
    Position position = 0;
    Route route;
    std::string way;  // The further arguments of its guard, if it is salted.
  };
  struct Link {
    std::string url;
    std::shared_ptr<pg_conn> connection;
  };

  [[nodiscard]] Position position(const View& view, std::string_view key);
  [[nodiscard]] Place place(std::string_view key, SaltValue salt);
  [[nodiscard]] pg_conn* connection(const Place& place);
  Place guarded(std::string_view key, const std::function<void(pg_conn*)>& work,
                const std::string& begin, SaltValue salt);
  void report(const Place& place, bool write, Clock::time_point start);

  Reader reader_;
  Keywords login_;
  HeatRecorder* heat_;
  std::map<ShardId, Link> links_;
};

}  // namespace ballast::router
