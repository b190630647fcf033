#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/moves.h"
#include "core/settings.h"
#include "pg/connection.h"

namespace ballast::catalog {

// The routers that must follow the map before any cutover.
extern const Setting required_routers;

struct RouterState {
  std::string name;
  std::string instance;
  std::int64_t version = 0;
  std::int64_t notice = 0;
  bool leased = false;  // It uses the router library; otherwise it only acknowledges versions.
  bool live = false;    // Its lease runs. One that only acknowledges is always live.
  Seconds silent_for{};
  bool writes_both = false;  // Its application takes part in dual-write moves.
};

[[nodiscard]] std::vector<RouterState> load_routers(pg::Connection& catalog);

// Why the move may not switch yet, or why its old rows may not be deleted yet, naming a router.
[[nodiscard]] std::optional<std::string> holds_cutover(const std::vector<RouterState>& routers,
                                                       const Settings& settings, const Move& move);
[[nodiscard]] std::optional<std::string> holds_cleanup(const std::vector<RouterState>& routers,
                                                       const Settings& settings, const Move& move);

// Why a dual-write move may not begin its backfill: a live router does not write both shards, or
// has not adopted `notice`. With 0 for that, why such a move cannot be made at all.
[[nodiscard]] std::optional<std::string> holds_dual_write(const std::vector<RouterState>& routers,
                                                          std::int64_t notice);

// Removes and gives up to `most` keys that routers sampled for the move.
[[nodiscard]] std::vector<std::string> take_sampled_keys(pg::Connection& catalog, std::int64_t move,
                                                         int most);
// Offers keys for a move's double reads. The catalog keeps about 10,000 for each running move.
void add_sampled_keys(pg::Connection& catalog, std::int64_t move,
                      const std::vector<std::string>& keys);

// Records the version and notice that `router` has adopted. If both are current, it holds off
// cutovers that it does not know of for `lease`, and the result is true. Call outside a
// transaction.
[[nodiscard]] bool renew_lease(pg::Connection& catalog, const RouterState& router, Seconds lease);
// Call once the router returns no more results. Also drops routers that died an hour ago.
void release_lease(pg::Connection& catalog, const RouterState& router);
// Drops the records of this name, apart from running leases, and says how many there were.
std::int64_t forget_router(pg::Connection& catalog, const std::string& name);

// Tells routers that the moves have changed, and gives the number that they will acknowledge.
std::int64_t raise_notice(pg::Connection& catalog);

}  // namespace ballast::catalog
