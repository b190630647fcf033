#include "shard/preflight.h"

#include <fmt/core.h>

#include "core/error.h"
#include "os/log.h"
#include "shard/preflight/checks.h"

namespace ballast::shard {

std::vector<Finding> preflight_adoption(const Fleet& fleet, pg::Connection& connection) {
  std::vector<Finding> findings;
  checks::Site site(fleet, connection);
  checks::adoptable(site, findings);
  return findings;
}

std::vector<Finding> preflight_move(const Fleet& fleet, pg::Connection& source,
                                    pg::Connection& target, const Slice& /*slice*/,
                                    const Slice& /*stale*/) {
  std::vector<Finding> findings;
  for (pg::Connection* const connection : {&source, &target}) {
    checks::Site site(fleet, *connection);
    checks::adoptable(site, findings);
  }
  return findings;
}

void refuse_if_blocked(const std::string& action, const std::vector<Finding>& findings) {
  std::string list;
  int count = 0;
  for (const Finding& finding : findings) {
    if (finding.blocks) {
      list += fmt::format("\n{}. {}\n   {}", ++count, finding.problem, finding.remedy);
    } else {
      log::info("note: {}. {}", finding.problem, finding.remedy);
    }
  }
  if (count == 0) return;
  throw Error(ErrorKind::refused,
              fmt::format("cannot {}: found {} obstacle{}", action, count, count == 1 ? "" : "s"),
              "Nothing has changed." + list, "Apply each remedy, then run the command again.");
}

}  // namespace ballast::shard
