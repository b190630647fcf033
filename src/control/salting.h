#pragma once

#include <string>
#include <vector>

#include "catalog/moves.h"
#include "pg/connection.h"

namespace ballast::control {

struct SaltRequest {
  std::string key;  // Canonical.
  std::string column;
  int ways = 0;
  std::vector<std::string> shards;  // Besides the key's own. Empty: any that may take data.
};

// The moves that would spread the key's ways evenly, leaving out what is in place. Changes
// nothing. Fails with `refused` if the key is salted in another way or a constraint would span
// shards.
[[nodiscard]] std::vector<catalog::MoveRequest> moves_to_salt(pg::Connection& catalog,
                                                              const SaltRequest& request);
// Publishes a map in which the key is salted, with every way where the key is now, unless it is
// salted already. Fails with `refused` while a move, or its cleanup, involves the key.
void declare_salt(pg::Connection& catalog, const SaltRequest& request);

// The moves that would bring every way back to way 0's shard.
[[nodiscard]] std::vector<catalog::MoveRequest> moves_to_unsalt(pg::Connection& catalog,
                                                                const std::string& key);
// Publishes a map without the salt, and says so, if all its ways are together and at rest.
bool drop_salt(pg::Connection& catalog, const std::string& key);

// The unfinished moves of the key's ways.
[[nodiscard]] std::vector<std::int64_t> moving_ways(pg::Connection& catalog,
                                                    const std::string& key);

}  // namespace ballast::control
