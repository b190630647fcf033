#include "move/cleanup.h"

#include <fmt/core.h>

#include <numeric>

#include "catalog/catalog.h"
#include "move/course.h"
#include "move/gates.h"
#include "move/purge.h"
#include "move/retry.h"
#include "move/wal_flusher.h"
#include "move/whole/leaves.h"
#include "os/fault.h"
#include "pg/durability.h"
#include "pg/maintenance.h"
#include "shard/shard.h"
#include "shard/table.h"

namespace ballast::move {
namespace {

double rows_of(const shard::Table& table) {
  double rows = 0;
  for (const shard::Leaf& leaf : table.leaves) rows += std::max(leaf.rows, 0.0);
  return rows;
}

void require_open(const catalog::Move& move, const std::optional<std::string>& gate) {
  if (gate)
    throw Error(ErrorKind::refused, fmt::format("cannot clean up move {}: {}", move.id, *gate));
}

// Under the fleet's lock, so that no move starts to bring the same rows back meanwhile.
Slice enter_cleaning(Job& job, const CleanupOptions& options) {
  pg::Transaction transaction = catalog::begin_locking_fleet(job.catalog());
  const GateFacts facts(job.catalog(), job.fleet(), job.move().id);
  require_open(job.move(), catalog_gate(facts, job.fleet(), job.move(), options.grace));
  Slice left = rows_to_delete(job.catalog(), job.move(), job.cargo());
  job.set_fraction(0);
  job.claim().set_stage(Stage::cleaning, "fraction = 0, error = ''");
  pg::execute_durably(job.catalog(), "COMMIT", 0, job.wait_limit());
  job.reload_move();
  os::fault_point("cleaning");
  return left;
}

void vacuum(Job& job, const shard::Table& table) {
  job.set_waiting("vacuuming " + table.name.display());
  // Autovacuum's own pace, unless the throttle has nothing against full speed.
  const bool gently = !job.throttle().has_room();
  pg::Connection& source = job.control(Side::source);
  source.execute(fmt::format("SET vacuum_cost_delay = {}", gently ? "'2ms'" : "0"));
  const WalFlusher flusher(job, Side::source);
  pg::maintain(source, "VACUUM " + table.name.sql());
  job.set_waiting("");
}

void tidy_target(Job& job) {
  try {
    pg::Connection target = shard::open(job.fleet(Side::target), job.move().to);
    shard::retire_fences(target, job.fleet(Side::target).key, Seconds(0.5));
    drop_twins(target, job.move().id);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;  // It has been removed from the fleet.
  }
}

class Cleaner {
 public:
  Cleaner(const std::string& catalog_url, std::int64_t move, const CleanupOptions& options)
      : job_(*alone_.emplace_back(std::make_unique<Job>(catalog_url, move))), options_(options) {
    options_.awaits_target = true;
  }

  CleanupReport run() {
    keep_trying(alone_, [this] { attempt(); });
    return report_;
  }

 private:
  void attempt() {
    if (job_.move().stage == Stage::done) return;
    require_open(job_.move(), closed_gate(job_.catalog(), job_.move(), options_));
    const std::vector<ShardedTable> tables =
        proved_tables(job_.catalog(), job_.fleet(), job_.move().id);
    pg::Connection& source = job_.control(Side::source);
    const Slice left = enter_cleaning(job_, options_);
    course_of(job_.move(), 1)->before_cleanup(job_);
    if (before_.empty()) {
      before_ = shard::describe_tables(source, tables);
      deleted_.resize(tables.size());
      report_.p99_ms_before = probe_p99_ms(source);
    }
    job_.start_throttle({Side::source});
    const std::vector<std::int64_t> deleted =
        purge(job_, Side::source, tables, left, [&](const std::vector<shard::Table>& now) {
          require_open(job_.move(), unproved_leaf(source, job_.fleet(), job_.move(), now, left));
        });
    os::fault_point("deleted");
    // An earlier run may have deleted what this one did not find.
    const bool resumed =
        !left.empty() && std::accumulate(deleted.begin(), deleted.end(), std::int64_t{0}) <
                             job_.move().progress.rows_copied;
    for (std::size_t index = 0; index < tables.size(); ++index) {
      deleted_.at(index) += deleted[index];
      if (before_[index].oid != 0 && (deleted_[index] > 0 || resumed)) vacuum(job_, before_[index]);
    }
    measure(shard::describe_tables(source, tables));
    report_.p99_ms_after = probe_p99_ms(source);
    shard::retire_fences(source, job_.fleet().key, Seconds(0.5));
    tidy_target(job_);
    job_.enter(Stage::done, "finished_at = clock_timestamp()");
  }

  void measure(const std::vector<shard::Table>& after) {
    report_ = {.p99_ms_before = report_.p99_ms_before};
    for (std::size_t index = 0; index < after.size(); ++index) {
      const auto deleted = static_cast<double>(deleted_[index]);
      const std::int64_t before = before_[index].bytes();
      const std::int64_t now = after[index].bytes();
      const double freed =
          static_cast<double>(before) * deleted / std::max(deleted + rows_of(after[index]), 1.0);
      report_.rows_deleted += deleted_[index];
      report_.bytes_before += before;
      report_.bytes_after += now;
      report_.bytes_reusable += std::max<std::int64_t>(
          0, static_cast<std::int64_t>(freed) - std::max<std::int64_t>(0, before - now));
    }
  }

  Convoy alone_;
  Job& job_;
  CleanupOptions options_;
  std::vector<shard::Table> before_;
  std::vector<std::int64_t> deleted_;
  CleanupReport report_;
};

}  // namespace

CleanupReport clean_up(const std::string& catalog_url, std::int64_t move,
                       const CleanupOptions& options) {
  return Cleaner(catalog_url, move, options).run();
}

}  // namespace ballast::move
