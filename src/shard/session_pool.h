#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/fleet.h"
#include "pg/connection.h"

namespace ballast::shard {

// One session on each shard that some checks need, opened as by open().
class SessionPool {
 public:
  pg::Connection& on(const Fleet& fleet, const std::string& name);
  // Saves time where all of them will be needed.
  void open_at_once(const Fleet& fleet, std::vector<std::string> names);

 private:
  // By fleet and name, since the two fleets of a rekey may use the same names.
  std::map<std::pair<std::string, std::string>, pg::Connection> sessions_;
};

}  // namespace ballast::shard
