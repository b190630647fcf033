#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ballast {

// Which committed transactions a PostgreSQL snapshot sees.
class Snapshot {
 public:
  // From the text of pg_current_snapshot(), "xmin:xmax:running,...".
  explicit Snapshot(std::string_view text);

  // Takes a top-level id as the change stream gives it, without its epoch.
  [[nodiscard]] bool sees(std::uint32_t committed_xid) const;

 private:
  std::uint64_t xmax_ = 0;
  std::vector<std::uint64_t> running_;
};

}  // namespace ballast
