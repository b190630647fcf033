#pragma once

#include <cstdint>
#include <string>

#include "core/fleet.h"
#include "core/slice.h"
#include "pg/connection.h"

// One shard's side of a move.
namespace ballast::shard {

struct Transfer {
  std::int64_t move = 0;
  std::int64_t claim = 0;
  bool outbound = false;
  std::string peer;
  Slice slice;
};

struct TransferState {
  bool switched = false;  // Ownership has left, or arrived.
  bool fenced = false;
  std::string seal;
};

// Records the claim, once every transaction under an older one has ended. Fails with `superseded`
// if the shard knows a newer one.
TransferState record_claim(pg::Connection& connection, const Transfer& transfer);

// Starts each transaction of a move. The claim must be current; `switched` is "true", "false" or,
// for either, "NULL".
[[nodiscard]] std::string check_claim_sql(const Transfer& transfer, const char* switched);
// Fails if the shard owns any of the slice.
[[nodiscard]] std::string check_unowned_sql(const Slice& slice);

// Marks the move as running. On the source, new writers of the slice take its lock from now on:
// wait_for_lockers() outlasts the others. Fails with `refused` if a source does not own the slice.
void arm(pg::Connection& connection, const KeyFunction& function, const Transfer& transfer);

// Statements that give up the slice, take it, or take it back after giving it up.
[[nodiscard]] std::string release_sql(const Transfer& transfer, std::int64_t version,
                                      const std::string& seal, const std::string& leaves);
[[nodiscard]] std::string grant_sql(const Transfer& transfer, std::int64_t version);
[[nodiscard]] std::string reclaim_sql(const Transfer& transfer);
// Undoes a grant whose map was never published. `version` is that of the map in force.
[[nodiscard]] std::string revoke_sql(const Transfer& transfer, std::int64_t version);

// The condition that the row `t` is from a transaction that began no sooner than that move's switch
// on this shard.
[[nodiscard]] std::string written_since_switch_sql(std::int64_t move);

// Changes nothing, but loads what a session needs for those, so that the pause does not.
[[nodiscard]] std::string rehearse_switch_sql(const Transfer& transfer);

// Lets the application write the slice here whoever owns it, or ends that.
void share(pg::Connection& connection, const KeyFunction& function, const Transfer& transfer,
           bool shared);

// Ends the fence of a move that did not switch.
void disarm(pg::Connection& connection, const KeyFunction& function, const Transfer& transfer);

// Ends the fences of switched moves that no snapshot predates any more, so that their keys are
// settled again, and drops sequences that nothing reads. Waits up to `patience` for either, and
// leaves the rest to a later call.
void retire_fences(pg::Connection& connection, const KeyFunction& function, Seconds patience);

}  // namespace ballast::shard
