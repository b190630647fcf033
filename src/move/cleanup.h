#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "catalog/moves.h"
#include "core/units.h"
#include "pg/connection.h"

namespace ballast::move {

struct CleanupOptions {
  std::optional<Seconds> grace;  // In place of the fleet's setting.
  // Consumers of other publications on the tables may see the deletes.
  bool publications_acknowledged = false;
  // A target that is down is a failure to retry, and not a closed gate.
  bool awaits_target = false;
};

struct CleanupReport {
  std::int64_t rows_deleted = 0;
  std::int64_t bytes_before = 0;
  std::int64_t bytes_after = 0;
  std::int64_t bytes_reusable = 0;  // Estimated: freed inside files that kept their size.
  double p99_ms_before = 0;
  double p99_ms_after = 0;
};

// The first gate that keeps a switched move's old rows from being deleted (I5), or nothing.
[[nodiscard]] std::optional<std::string> closed_gate(pg::Connection& catalog,
                                                     const catalog::Move& move,
                                                     const CleanupOptions& options);

// Claims the move, checks the gates again, deletes the old rows under the throttle, and vacuums.
// Safe to call again. Fails with `refused` if a gate is closed.
CleanupReport clean_up(const std::string& catalog_url, std::int64_t move,
                       const CleanupOptions& options);

}  // namespace ballast::move
