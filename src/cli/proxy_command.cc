#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "cli/catalog_access.h"
#include "cli/listen_address.h"
#include "cli/output.h"
#include "proxy/proxy.h"

namespace ballast::cli {
namespace {

void read_security(const Arguments& arguments, proxy::Options& options) {
  options.auth_file = arguments.text("--auth-file");
  options.trust = arguments.has("--trust");
  if (options.auth_file.empty() && !options.trust) {
    throw Error(
        ErrorKind::invalid, "the proxy has no users to let in", "",
        R"(Give --auth-file FILE, with a line "name" "password" for each. On loopback, --trust asks for no password.)");
  }
  options.certificate_file = arguments.text("--tls-cert");
  options.key_file = arguments.value("--tls-key").value_or(options.certificate_file);
  options.require_tls = arguments.has("--require-tls");
  if (options.certificate_file.empty() && (options.require_tls || !options.key_file.empty())) {
    throw Error(ErrorKind::invalid, "TLS needs a certificate", "", "Give --tls-cert FILE.");
  }
}

void read_limits(const Arguments& arguments, proxy::Options& options) {
  const auto within = [](const std::string& name, auto value, auto least, auto most) {
    if (value < least || value > most) {
      throw Error(ErrorKind::invalid, fmt::format("{} is out of range", name), "",
                  "See \"ballast proxy --help\".");
    }
    return value;
  };
  const auto count = [&](const std::string& name, std::size_t& value, std::int64_t most) {
    if (const auto given = arguments.integer(name)) value = within(name, *given, 1, most);
  };
  const auto duration = [&](const std::string& name, Seconds& value, Seconds least) {
    if (const auto given = arguments.value(name))
      value = within(name, parse_duration(*given), least, Seconds(365 * 86400));
  };
  count("--threads", options.threads, 256);
  count("--pool-size", options.pool_size, 100'000);
  count("--max-clients", options.most_clients, 1'000'000);
  if (const auto given = arguments.value("--max-message"))
    options.longest_message = within("--max-message", parse_bytes(*given), 1024, 1 << 30);
  duration("--idle-timeout", options.idle_limit, Seconds(0.001));
  duration("--transaction-idle-timeout", options.transaction_idle_limit, Seconds(0.001));
  duration("--pool-timeout", options.pool_wait, Seconds(0.001));
  duration("--drain-timeout", options.drain_limit, Seconds(0));
  duration("--cache-hot-reads", options.cache_for, Seconds(0));
}

int run_proxy(const Arguments& arguments) {
  proxy::Options options{catalog_url(arguments)};
  options.name = arguments.value("--name").value_or(options.name);
  options.heat = !arguments.has("--no-heat");
  const auto [host, port] =
      parse_listen_address(arguments.value("--listen").value_or("127.0.0.1:6432"));
  options.host = host;
  options.port = std::to_string(port);
  read_security(arguments, options);
  read_limits(arguments, options);
  proxy::run(options, [&](int bound) {
    print_result(
        arguments, {{"host", options.host}, {"port", bound}, {"name", options.name}},
        fmt::format("Proxy \"{}\" is listening on {}:{}.", options.name, options.host, bound));
    std::fflush(stdout);
  });
  return 0;
}

constexpr auto optional = Option::Kind::optional;

const Registration proxy_command(
    {"proxy",
     "Route PostgreSQL clients to the shards, and hide every move from them",
     "ballast proxy --listen 127.0.0.1:6432 --auth-file userlist.txt",
     {{"--listen", optional, "HOST:PORT (default: 127.0.0.1:6432)"},
      {"--name", optional, "Its name as a router (default: proxy)"},
      {"--auth-file", optional, "Users and passwords, in the format of PgBouncer's userlist.txt"},
      {"--trust", Option::Kind::flag, "Ask clients for no password (loopback only)"},
      {"--tls-cert", optional, "Offer clients TLS with this PEM certificate"},
      {"--tls-key", optional, "Its key, if that is in another file"},
      {"--require-tls", Option::Kind::flag, "Turn away clients that do not use TLS"},
      {"--threads", optional, "Threads that serve clients, up to 256 (default: 1)"},
      {"--pool-size", optional, "Server connections for each user and shard (default: 20)"},
      {"--max-clients", optional, "Client connections (default: 10000)"},
      {"--max-message", optional, "The longest message, from 1kB to 1GB (default: 64MB)"},
      {"--idle-timeout", optional, "Close a client that is silent this long (default: 8h)"},
      {"--transaction-idle-timeout", optional, "The same inside a transaction (default: 10m)"},
      {"--pool-timeout", optional,
       "How long a client waits for a server connection (default: 60s)"},
      {"--drain-timeout", optional, "How long transactions get after SIGTERM (default: 30s)"},
      {"--cache-hot-reads", optional, "Serve a hot key's read again for this long, such as 100ms"},
      {"--no-heat", Option::Kind::flag, "Report no traffic for \"ballast hot\""}},
     run_proxy});

}  // namespace
}  // namespace ballast::cli
