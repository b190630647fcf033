#include "move/reconcile.h"

#include <algorithm>
#include <ranges>

#include "catalog/moves.h"
#include "move/page_repair.h"
#include "move/range_repair.h"
#include "move/recent_rows.h"
#include "move/scan_choice.h"
#include "os/fault.h"
#include "os/log.h"
#include "shard/sessions.h"

namespace ballast::move {
namespace {

using Tables = std::vector<std::size_t>;

// The stale twin of a row whose key changed may be that move's to delete.
bool shares_target(Job& job) {
  return std::ranges::any_of(catalog::load_open_moves(job.catalog()), [&job](const auto& other) {
    return other.id != job.move().id && other.unfinished() && other.to == job.move().to;
  });
}

// Two lanes that each wait for the other's stale row are in a deadlock.
bool is_clash(const Error& error) {
  return error.sqlstate() == "23505" || error.sqlstate() == "23P01" || error.sqlstate() == "40P01";
}

// Tries the quicker ways first, and leaves to ranges what they do not make equal.
//
// A scan by pages lets rows arrive while stale ones are still there, which seldom clash. After one
// clash it copies no recent rows ahead where they could clash, and after two it leaves all to
// ranges.
class Reconciler {
 public:
  Reconciler(Rounds& rounds, Leg& leg)
      : rounds_(rounds),
        leg_(leg),
        job_(leg.job),
        setbacks_(job_.setbacks()),
        work_{leg.follower.unsure} {}

  void run() {
    const auto began = Clock::now();
    find_clashing();
    Tables paged(std::from_range, work_.tables);
    std::erase_if(paged, [this](std::size_t index) {
      return setbacks_.clashes > 1 || setbacks_.beyond_pages.contains(index) ||
             !leg_.tables[index].identity_is_unique() || leg_.follower.copied[index].bounds.empty();
    });
    std::ranges::set_difference(work_.tables, work_.clashing,
                                std::inserter(leg_.reconciling, leg_.reconciling.end()));
    leg_.reconciling.insert_range(paged);
    if (has_old_copy(leg_)) work_.recent = recent_rows_sql(job_);
    try {
      by_pages(paged);
    } catch (const Error& error) {
      if (!is_clash(error)) throw;
      ++setbacks_.clashes;
      throw Restart(error.what());
    }
    leg_.reconciling.insert_range(work_.tables);
    repair_by_ranges(rounds_, leg_, std::move(work_));
    leg_.reconciling.clear();
    setbacks_.clashes = 0;
    setbacks_.beyond_pages.clear();
    leg_.compared_in = Clock::now() - began;
    // The proof reads such a table for itself, and names the range that differs.
    std::erase_if(leg_.compared,
                  [](const auto& entry) { return entry.second.source != entry.second.target; });
  }

 private:
  void find_clashing() {
    const bool shared = shares_target(job_);
    const std::vector<shard::Table> targets =
        shard::describe_tables(job_.control(Side::target), job_.tables(Side::target));
    for (const std::size_t index : work_.tables) {
      const MovingTable& table = leg_.tables[index];
      // Rows that share an identity would be copied again for each of them that differs.
      if (shared || !table.identity_is_unique() || table.rows_may_clash_in(targets[index]))
        work_.clashing.insert(index);
    }
  }

  void by_pages(const Tables& tables) {
    const bool untouched = starts_from_old_copy(leg_);
    Tables unhinted;
    Tables hopeful;
    Tables with_deletes;
    Tables begun;  // Their recent rows may have been copied, and would be again.
    for (const std::size_t index : tables) {
      const bool clashing = work_.clashing.contains(index);
      if (work_.recent.empty() || (clashing && setbacks_.clashes > 0)) {
        unhinted.push_back(index);
      } else if (!untouched) {
        begun.push_back(index);
      } else if (shows_deletes(leg_.tables[index], job_)) {
        with_deletes.push_back(index);
      } else {
        hopeful.push_back(index);
        if (!clashing) work_.likely_equal.insert(index);
      }
    }
    const Search recent{work_.recent};
    const Search listing{.listing = true};
    const Search both{work_.recent, true};
    scan(hopeful, {recent, listing});
    scan(with_deletes, {both});
    scan(begun, {listing, both});
    scan(unhinted, {listing});
  }

  // Tries each search on the tables that still differ. It passes over those that ranges read for
  // less.
  void scan(std::span<const std::size_t> tables, const std::vector<Search>& searches) {
    while (!tables.empty()) {
      Tables differing(std::from_range, fitting_one_scan(tables, leg_.tables, rounds_.job()));
      tables = tables.subspan(std::max<std::size_t>(1, differing.size()));
      for (const Search& search : searches) {
        if (!differing.empty()) differing = scan_once(differing, search);
      }
      setbacks_.beyond_pages.insert_range(differing);
    }
  }

  // Gives the tables that still differ.
  Tables scan_once(const Tables& tables, const Search& search) {
    int& cut_short = rounds_.job().setbacks().scans_cut_short;
    const int before = cut_short;
    const TableDigests digests = repair_by_pages(rounds_, leg_, tables, search, work_.clashing);
    cut_short = before;
    Tables differing;
    for (const auto& [index, digest] : digests) {
      work_.likely_equal.erase(index);
      if (digest.source != digest.target) {
        differing.push_back(index);
        continue;
      }
      if (setbacks_.made_equal.insert(index).second) cut_short = 0;
      take_as_equal(index, digest);
    }
    if (!work_.tables.empty()) leg_.save();
    return differing;
  }

  void take_as_equal(std::size_t index, const catalog::ComparedChunk& digest) {
    work_.tables.erase(index);
    work_.clashing.erase(index);
    leg_.follower.unsure.erase(index);
    if (leg_.comparison_proves(index)) leg_.compared[index] = digest;
  }

  Rounds& rounds_;
  Leg& leg_;
  Job& job_;
  Setbacks& setbacks_;
  RangeWork work_;  // What is left.
};

}  // namespace

void reconcile(Rounds& rounds, Leg& leg) {
  Job& job = leg.job;
  // Capture may have forgotten a commit that is not visible yet.
  shard::wait_for_writers(job.control(Side::source), job.wait_limit());
  const std::int64_t before = leg.follower.rows_repaired;
  Reconciler(rounds, leg).run();
  leg.follower.unsure.clear();
  leg.save();
  leg.report_volume();
  log::info("move {}: compared the copy on shard \"{}\" and repaired {} rows", job.move().id,
            job.move().to, format_count(leg.follower.rows_repaired - before));
  os::fault_point("reconciled");
}

}  // namespace ballast::move
