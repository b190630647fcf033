#pragma once

#include <map>
#include <string>

namespace ballast::router {

using Keywords = std::map<std::string, std::string>;

// libpq's keywords for reaching a shard's primary as an application: those of the shard's address,
// overridden by `own`. The address's password is never tried for another role.
[[nodiscard]] Keywords login_keywords(const std::string& shard_url, Keywords own);

}  // namespace ballast::router
