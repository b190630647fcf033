#include "core/snapshot.h"

#include <algorithm>

#include "core/text.h"

namespace ballast {

Snapshot::Snapshot(std::string_view text) {
  const std::vector<std::string> parts = split(text, ':');
  xmax_ = std::stoull(parts.at(1));
  if (parts.size() > 2) {
    for (const std::string& xid : split(parts[2], ',')) running_.push_back(std::stoull(xid));
  }
  std::sort(running_.begin(), running_.end());
}

bool Snapshot::sees(std::uint32_t committed_xid) const {
  // The full id is the one nearest to xmax.
  const auto distance =
      static_cast<std::int32_t>(committed_xid - static_cast<std::uint32_t>(xmax_));
  const std::uint64_t xid = xmax_ + static_cast<std::uint64_t>(std::int64_t{distance});
  return distance < 0 && !std::binary_search(running_.begin(), running_.end(), xid);
}

}  // namespace ballast
