#include "move/freeze_capture.h"

#include <fmt/core.h>

#include "move/watchers.h"

namespace ballast::move {
namespace {

class FreezeCapture : public Capture {
 public:
  void collect(Job& job, const std::string& /*marker*/, pg::Connection& /*reader*/,
               const Snapshot& /*snapshot*/, const std::function<void()>& /*meanwhile*/) override {
    pending().rows.resize(job.tables().size());
  }
  [[nodiscard]] pg::Lsn position() const override { return 0; }
  std::int64_t confirm(pg::Connection& /*reader*/) override { return 0; }
  [[nodiscard]] bool follows_on(pg::Lsn /*applied*/) const override { return true; }
};

}  // namespace

std::unique_ptr<Capture> start_freeze(Job& job, const std::vector<MovingTable>& tables) {
  install_watchers(job, tables, [&job](std::size_t /*table*/) {
    return fmt::format(
        "RAISE EXCEPTION 'this row of \"%\" is read-only while move {} copies it offline', "
        "TG_TABLE_NAME"
        " USING ERRCODE = 'read_only_sql_transaction', HINT = 'Wait for the move to switch, or "
        "abort it.';",
        job.move().convoy);
  });
  return resume_freeze();
}

std::unique_ptr<Capture> resume_freeze() { return std::make_unique<FreezeCapture>(); }

}  // namespace ballast::move
