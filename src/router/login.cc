#include "router/login.h"

#include <cstdlib>

#include "pg/url.h"

namespace ballast::router {

Keywords login_keywords(const std::string& shard_url, Keywords own) {
  Keywords shard = pg::parse_url(shard_url);
  if (own.contains("user") && own["user"] != shard["user"]) {
    shard["password"] = "";
    // The database must not default to the name of the other role.
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
    const bool from_environment = std::getenv("PGDATABASE") || std::getenv("PGSERVICE");
    if (!shard.contains("service") && !from_environment) shard.emplace("dbname", shard["user"]);
  }
  own.merge(shard);
  own.insert({{"connect_timeout", "10"},
              {"target_session_attrs", "primary"},
              {"keepalives_idle", "30"},
              {"keepalives_interval", "10"},
              {"keepalives_count", "3"}});
  return own;
}

}  // namespace ballast::router
