#include "move/verdict.h"

#include <fmt/core.h>

namespace ballast::move {

using catalog::Proof;

void under_claim(Job& job, const std::function<void(pg::Connection&)>& write) {
  // A frozen worker must not keep the move's row from its successor.
  pg::Transaction transaction(job.catalog(),
                              "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'");
  job.claim().update({job.move().stage}, "claim = claim");
  write(job.catalog());
  transaction.commit();
}

Proof open_proof(Leg& leg, bool afresh) {
  Job& job = leg.job;
  std::optional<Proof> proof = catalog::latest_proof(job.catalog(), job.move().id);
  if (proof && !afresh && proof->capture == leg.follower.capture && proof->difference.empty())
    return *proof;
  std::vector<std::string> names;
  names.reserve(leg.tables.size());
  for (const MovingTable& table : leg.tables) names.push_back(table.name());
  Proof fresh;
  under_claim(job, [&](pg::Connection& catalog) {
    fresh = catalog::start_proof(catalog, job.move().id, leg.follower.capture, names);
  });
  return fresh;
}

void require_proof(const Leg& leg) {
  const auto proof = catalog::latest_proof(leg.job.catalog(), leg.job.move().id);
  if (!proof || !proof->holds() || proof->capture != leg.follower.capture) {
    throw Restart("the catalog holds no current proof");
  }
}

void fail_proof(Rounds& rounds, Leg& leg, const std::string& difference) {
  rounds.run();  // Fails first if a table changed, which would explain it.
  Proof proof = open_proof(leg, false);
  proof.difference = difference;
  under_claim(leg.job, [&](pg::Connection& catalog) {
    catalog::record_failure(catalog, proof.id, difference);
  });
  throw blocked_by(leg.job.move().id, proof);
}

Error blocked_by(std::int64_t move, const Proof& proof) {
  return {
      ErrorKind::mismatch, proof.difference,
      fmt::format("Move {} cannot switch. The source still owns the rows, and nothing is lost.",
                  move),
      fmt::format(
          R"(Find out what changed the target. Then run "ballast verify {0} --repair", or "ballast abort {0}".)",
          move)};
}

}  // namespace ballast::move
