#pragma once

#include <string>
#include <vector>

#include "move/job.h"

namespace ballast::move {

// The map version that switches these moves, written in a transaction that is still open:
// publishing it is one COMMIT (I4). They are one move, or all those of a rekey.
class PendingMap {
 public:
  PendingMap(const std::vector<Job*>& jobs, const std::string& seal);

  [[nodiscard]] std::int64_t version() const { return version_; }
  void publish();

 private:
  Job& job_;
  pg::Transaction transaction_;
  std::int64_t version_;
};

}  // namespace ballast::move
