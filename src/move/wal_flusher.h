#pragma once

#include <thread>

#include "move/job.h"

namespace ballast::move {

// While one lives, the shard's WAL is flushed in small, frequent steps. Left alone, bulk writes
// fill the WAL buffers, and then every writer, the application too, queues to write single pages.
class WalFlusher {
 public:
  WalFlusher(const Job& job, Side side);

 private:
  std::jthread thread_;
};

}  // namespace ballast::move
