#pragma once

#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "catalog/moves.h"

namespace ballast::cli {

// "42%  120,000 rows  35,000 rows/s  ETA 12s", as far as each applies.
[[nodiscard]] std::string progress_text(const catalog::Move& move);

// While it lives, shows these moves on stderr: bars on a terminal, plain lines otherwise.
class ProgressDisplay {
 public:
  ProgressDisplay(const std::string& catalog_url, const std::vector<std::int64_t>& moves);

 private:
  std::jthread thread_;
};

}  // namespace ballast::cli
