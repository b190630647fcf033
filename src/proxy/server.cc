#include "proxy/server.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <array>
#include <cstdlib>

#include "core/text.h"
#include "pg/keywords.h"
#include "pg/url.h"
#include "proxy/wire/message.h"

namespace ballast::proxy {
namespace {

constexpr std::array reported_parameters{"application_name",
                                         "client_encoding",
                                         "DateStyle",
                                         "default_transaction_read_only",
                                         "in_hot_standby",
                                         "integer_datetimes",
                                         "IntervalStyle",
                                         "is_superuser",
                                         "scram_iterations",
                                         "search_path",
                                         "server_encoding",
                                         "server_version",
                                         "session_authorization",
                                         "standard_conforming_strings",
                                         "TimeZone"};

}  // namespace

Handshake connect_to(const ServerAddress& address) {
  std::map<std::string, std::string> options = pg::parse_url(address.url);
  const bool same_user = options["user"] == address.user;
  // The database must not default to the name of the client's role.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment.
  if (!options.contains("service") && !std::getenv("PGDATABASE") && !std::getenv("PGSERVICE")) {
    options.emplace("dbname", options["user"]);
  }
  if (!same_user || !address.password.empty()) options["password"] = address.password;
  options["user"] = address.user;
  options["gssencmode"] = "disable";
  options["application_name"] = "ballast proxy";
  options["options"] += fmt::format(" -c idle_in_transaction_session_timeout={}",
                                    whole_milliseconds(address.silence_limit));
  options.insert({{"connect_timeout", "10"},
                  {"target_session_attrs", "primary"},
                  {"keepalives_idle", "30"},
                  {"keepalives_interval", "10"},
                  {"keepalives_count", "3"}});
  const Handshake connection(pg::connect_with(options), PQfinish);
  if (PQstatus(connection.get()) != CONNECTION_OK) {
    const bool credentials = PQconnectionNeedsPassword(connection.get()) != 0 ||
                             PQconnectionUsedPassword(connection.get()) != 0;
    throw sql_error(
        "08001",
        fmt::format(R"(could not connect to shard "{}" as role "{}")", address.shard, address.user),
        std::string(trim(PQerrorMessage(connection.get()))),
        credentials ? "The proxy needs the role's password in plain text, in the auth file or in "
                      "its ~/.pgpass."
                    : "");
  }
  return connection;
}

Server::Server(Loop& loop, Handshake connected, std::string shard_name)
    : handshake(std::move(connected)),
      socket(loop, PQsocket(handshake.get()), Socket::Ownership::borrows,
             static_cast<ssl_st*>(PQsslStruct(handshake.get(), "OpenSSL"))),
      shard(std::move(shard_name)) {
  for (const char* name : reported_parameters) {
    if (const char* const value = PQparameterStatus(handshake.get(), name))
      parameters[name] = value;
  }
}

std::function<void()> Server::canceller() const {
  return [request = std::shared_ptr<PGcancel>(PQgetCancel(handshake.get()), PQfreeCancel)] {
    std::array<char, 256> unused{};
    PQcancel(request.get(), unused.data(), unused.size());
  };
}

}  // namespace ballast::proxy
