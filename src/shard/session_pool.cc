#include "shard/session_pool.h"

#include <mutex>

#include "os/parallel.h"
#include "shard/shard.h"

namespace ballast::shard {

pg::Connection& SessionPool::on(const Fleet& fleet, const std::string& name) {
  open_at_once(fleet, {name});
  return sessions_.at({fleet.id, name});
}

void SessionPool::open_at_once(const Fleet& fleet, std::vector<std::string> names) {
  std::erase_if(names, [&](const std::string& name) {
    const auto found = sessions_.find({fleet.id, name});
    return found != sessions_.end() && found->second.is_open();
  });
  std::mutex mutex;
  os::in_parallel(names.size(), [&](std::size_t index) {
    pg::Connection session = open(fleet, names[index]);
    const std::scoped_lock lock(mutex);
    sessions_.insert_or_assign({fleet.id, names[index]}, std::move(session));
  });
}

}  // namespace ballast::shard
