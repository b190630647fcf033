#include "shard/preflight.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "core/whole_tables.h"
#include "os/log.h"
#include "os/parallel.h"
#include "shard/preflight/checks.h"

namespace ballast::shard {
namespace {

using checks::Findings;
using checks::Site;

// The search holds a snapshot, and no snapshot of ballast's is unbounded (I6).
constexpr Seconds clash_search_limit(60);
// A flaw of one bucket's tables is usually that of thousands.
constexpr int most_listed = 50;

// Runs checks that read the application's rows. One can fail for a reason that another has named,
// such as a missing column or row security, and must not hide the rest.
class Probes {
 public:
  explicit Probes(Findings& findings)
      : findings_(findings),
        explained_(
            std::ranges::any_of(findings, [](const Finding& finding) { return finding.blocks; })) {}

  void run(std::string_view what, const std::function<void()>& probe) {
    try {
      probe();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::database) throw;
      findings_.push_back({!explained_, fmt::format("could not check {}: {}", what, error.what()),
                           explained_ ? "Check again once the obstacles are gone."
                                      : "Remove that cause, then check again."});
    }
  }

 private:
  Findings& findings_;
  bool explained_;
};

void check_alone(Site& site, Findings& findings) {
  checks::adoptable(site, findings);
  checks::privileges(site, findings);
  checks::standbys(site, findings);
  checks::identities(site, findings);
  checks::table_kinds(site, findings);
  checks::unlisted_tables(site, findings);
  checks::foreign_keys(site, nullptr, findings);
}

// A shard, and what is wrong with it by itself.
struct Examined {
  std::optional<Site> site;
  Findings findings;
};

// Looks at all the shards at once. The first `sources` of them must hold their buckets' tables, and
// be able to capture changes.
std::vector<Site> examine(const Fleet& fleet, const std::vector<Holder>& shards,
                          std::size_t sources, Findings& findings) {
  std::vector<Examined> each(shards.size());
  const auto examine_one = [&](std::size_t index) {
    Site& site =
        each[index].site.emplace(fleet, *shards[index].connection, shards[index].owned.ranges);
    if (index < sources) checks::whole_tables_present(site, each[index].findings);
    check_alone(site, each[index].findings);
  };
  // A rekey pairs its model shard with itself.
  const bool one_session = shards.size() == 2 && shards[0].connection == shards[1].connection;
  os::in_parallel(shards.size(), examine_one, one_session ? 1 : shards.size());
  std::vector<Site> sites;
  for (Examined& shard : each) {
    if (shard.site) sites.push_back(std::move(*shard.site));
    findings.append_range(shard.findings);
    // One at a time, since shards on one server share its WAL senders.
    if (sites.size() <= sources) checks::change_capture(sites.back(), findings);
  }
  return sites;
}

void check_pair(Site& from, Site& to, Findings& findings) {
  checks::same_server_kind(from, to, findings);
  checks::same_columns(from, to, findings);
  checks::same_whole_tables(from, to, findings);
  checks::known_types(from, to, findings);
}

void probe_source(Site& source, const Slice& slice, Probes& probes, Findings& findings) {
  probes.run("large objects", [&] { checks::large_objects(source, findings); });
  probes.run("foreign keys", [&] { checks::foreign_keys(source, &slice, findings); });
}

void probe_together(const std::vector<Site*>& sites, bool one_way, Probes& probes,
                    Findings& findings) {
  probes.run("reference tables", [&] { checks::same_reference_tables(sites, findings); });
  probes.run("unlisted tables", [&] { checks::same_parents(sites, findings); });
  probes.run("sequences", [&] { checks::sequences(sites, one_way, findings); });
}

void require_whole_buckets(const Fleet& fleet, const Slice& slice) {
  if ((slice.keys.empty() && !slice.ways) || !has_whole_tables(fleet)) return;
  throw Error(ErrorKind::refused, "cannot move a single key",
              "The fleet keeps whole tables for each bucket.",
              R"(Move the key's bucket, which "ballast locate KEY" gives as its position.)");
}

Findings without_repeats(Findings findings) {
  std::set<std::string> seen;
  std::erase_if(findings,
                [&seen](const Finding& finding) { return !seen.insert(finding.problem).second; });
  return findings;
}

}  // namespace

std::vector<Finding> preflight_adoption(const Fleet& fleet, pg::Connection& connection,
                                        const RangeSet& owned) {
  Findings findings;
  Site site(fleet, connection, RangeSet(Range{}));
  checks::adoptable(site, findings);
  checks::whole_tables_present(Site(fleet, connection, owned), findings);
  return findings;
}

std::vector<Finding> preflight_move(const Fleet& fleet, pg::Connection& source,
                                    pg::Connection& target, const Slice& slice, const Slice& stale,
                                    std::optional<double> planned_bytes) {
  require_whole_buckets(fleet, slice);
  Findings findings;
  std::vector<Site> sites = examine(fleet, {{&source, slice}, {&target, slice}}, 1, findings);
  Site& from = sites[0];
  Site& to = sites[1];
  check_pair(from, to, findings);

  Probes probes(findings);
  probe_together({&from, &to}, true, probes, findings);
  if (!slice.empty()) {
    for (Site& site : sites) checks::lock_table(site, site.tables, findings);
    probe_source(from, slice, probes, findings);
    probes.run("capacity",
               [&] { checks::capacity(from, to, slice, stale, findings, planned_bytes); });
    probes.run("the target's rows", [&] { checks::slice_absent(to, slice, stale, findings); });
    probes.run("unique values", [&] {
      checks::unique_values(from, to, slice, after(clash_search_limit), findings);
    });
  }
  return without_repeats(std::move(findings));
}

std::vector<Finding> preflight_pair(const Fleet& fleet, pg::Connection& source,
                                    pg::Connection& target) {
  Findings findings;
  std::vector<Site> sites = examine(fleet, {{&source, {}}, {&target, {}}}, 1, findings);
  Site& from = sites[0];
  Site& to = sites[1];
  check_pair(from, to, findings);
  Probes probes(findings);
  probes.run("large objects", [&] { checks::large_objects(from, findings); });
  probes.run("reference tables", [&] { checks::same_reference_tables({&from, &to}, findings); });
  return without_repeats(std::move(findings));
}

std::vector<Finding> preflight_fleet(const Fleet& fleet, const std::vector<Holder>& shards) {
  Findings findings;
  std::vector<Site> examined = examine(fleet, shards, shards.size(), findings);
  std::vector<Site*> sites;
  for (Site& site : examined) {
    sites.push_back(&site);
    if (sites.size() == 1) continue;
    // Shards that are all like the first are like each other.
    checks::same_server_kind(*sites.front(), site, findings);
    checks::same_columns(*sites.front(), site, findings);
    checks::known_types(*sites.front(), site, findings);
    checks::known_types(site, *sites.front(), findings);
  }
  if (sites.empty()) return findings;

  Probes probes(findings);
  probe_together(sites, false, probes, findings);
  for (Site* const site : sites) {
    probe_source(*site, {}, probes, findings);
    checks::capacity(*site, *site, {}, {}, findings);
    // A move takes only some of the whole tables.
    const auto whole = std::ranges::find_if(
        site->tables, [](const Table& table) { return table.position.has_value(); });
    checks::lock_table(*site, {site->tables.begin(), whole}, findings);
  }
  const auto deadline = after(clash_search_limit);
  for (std::size_t one = 0; one < sites.size(); ++one) {
    for (std::size_t other = one + 1; other < sites.size(); ++other) {
      probes.run("unique values", [&] {
        checks::unique_values(*sites[one], *sites[other], shards[one].owned, deadline, findings);
      });
    }
  }
  return without_repeats(std::move(findings));
}

std::string list_findings(const std::vector<Finding>& findings, bool blocking) {
  std::string list;
  int count = 0;
  for (const Finding& finding : findings) {
    if (finding.blocks != blocking || ++count > most_listed) continue;
    list += fmt::format("\n{:>2}. {}\n    {}", count, finding.problem,
                        replace_all(finding.remedy, "\n", "\n      "));
  }
  return count > most_listed ? fmt::format("{}\n    and {} more", list, count - most_listed) : list;
}

void refuse_if_blocked(const std::string& action, const std::vector<Finding>& findings) {
  int count = 0;
  int notes = 0;
  for (const Finding& finding : findings) {
    if (finding.blocks) {
      ++count;
    } else if (++notes <= most_listed) {
      log::info("note: {}. {}", finding.problem, finding.remedy);
    }
  }
  if (count == 0) return;
  throw Error(ErrorKind::refused,
              fmt::format("cannot {}: found {} obstacle{}", action, count, count == 1 ? "" : "s"),
              "Nothing has changed." + list_findings(findings, true),
              "Apply each remedy, then run the command again.");
}

}  // namespace ballast::shard
