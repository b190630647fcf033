#include "demo/local_fleet.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "core/error.h"
#include "core/text.h"
#include "os/file.h"
#include "os/interrupt.h"
#include "os/random.h"
#include "pg/connection.h"

namespace ballast::demo {
namespace {

namespace fs = std::filesystem;

fs::path server_programs() {
  for (int version = 18; version >= 15; --version) {
    fs::path folder = fmt::format("/usr/lib/postgresql/{}/bin", version);
    if (fs::exists(folder / "initdb")) return folder;
  }
  const char* const path = secure_getenv("PATH");
  for (const std::string& folder : split(path == nullptr ? "" : path, ':')) {
    if (fs::exists(fs::path(folder) / "initdb")) return fs::absolute(folder);
  }
  throw Error(ErrorKind::refused, "the demo needs a PostgreSQL server, and found none", "",
              "Install one, such as Debian's package postgresql, or put its initdb on the PATH.");
}

// PostgreSQL refuses to run as root.
std::optional<os::Account> server_account() {
  if (geteuid() != 0) return std::nullopt;
  for (const char* const name : {"postgres", "nobody"}) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet.
    if (const passwd* const entry = getpwnam(name))
      return os::Account{entry->pw_uid, entry->pw_gid};
  }
  throw Error(ErrorKind::refused, "the demo found no account to run PostgreSQL under", "",
              "Run it as an ordinary user.");
}

void give(const fs::path& path, const std::optional<os::Account>& owner) {
  if (owner && chown(path.c_str(), owner->user, owner->group) != 0) {
    throw fs::filesystem_error("could not hand over", path, {errno, std::generic_category()});
  }
}

}  // namespace

int free_port() {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  const bool bound =
      bind(listener, generic, size) == 0 && getsockname(listener, generic, &size) == 0;
  close(listener);
  if (!bound) throw Error(ErrorKind::refused, "could not find a free loopback port");
  return ntohs(address.sin_port);
}

LocalFleet::Folder::Folder() {
  std::string name = fs::temp_directory_path() / "ballast-demo-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw fs::filesystem_error("could not create", name, {errno, std::generic_category()});
  path = name;
  fs::permissions(path, fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
}

LocalFleet::Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

LocalFleet::LocalFleet(const std::vector<std::string>& shards)
    : owner_(server_account()), password_(os::random_token()) {
  const fs::path programs = server_programs();
  std::ignore = write_file("pgpass", "*:*:*:*:" + password_ + "\n");
  create_template(programs);
  for (const std::string& shard : shards) start(programs, shard);
  auto server = servers_.begin();
  for (const std::string& shard : shards) create_database(shard, *server++);
}

std::string LocalFleet::url_for(int port) const {
  return fmt::format("host=127.0.0.1 port={} dbname=shop user=shop passfile='{}'", port,
                     replace_all(replace_all(folder_.path / "pgpass", "\\", "\\\\"), "'", "\\'"));
}

std::string LocalFleet::write_file(const std::string& name, const std::string& text) const {
  const fs::path path = folder_.path / name;
  std::ofstream file(path);
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  file << text;
  return path;
}

void LocalFleet::run_as_owner(std::vector<std::string> arguments) {
  const std::string program = arguments.front();
  const std::string log = write_file("setup.log", "");
  if (!os::Child({std::move(arguments), log, SIGTERM, owner_}).wait()) {
    throw Error(ErrorKind::refused, program + " failed", os::read_file(log));
  }
}

void LocalFleet::create_template(const fs::path& programs) {
  fs::create_directory(folder_.path / "servers");
  give(folder_.path / "servers", owner_);
  const std::string password_file = write_file("password", password_);
  give(password_file, owner_);
  run_as_owner({programs / "initdb", "--no-sync", "--auth=scram-sha-256", "--username=postgres",
                "--pwfile=" + password_file, "--encoding=UTF8", "--locale=C",
                folder_.path / "servers/template"});
}

void LocalFleet::start(const fs::path& programs, const std::string& shard) {
  const fs::path data = folder_.path / "servers" / shard;
  run_as_owner({"/bin/cp", "-a", folder_.path / "servers/template", data});
  ports_[shard] = free_port();
  servers_.emplace_back(os::Child::Launch{
      {programs / "postgres", "-D", data, "-p", std::to_string(ports_[shard]),
       "--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--wal_level=logical",
       "--max_slot_wal_keep_size=4GB"},
      folder_.path / (shard + ".log"),
      SIGQUIT,
      owner_});
}

void LocalFleet::create_database(const std::string& shard, os::Child& server) const {
  for (const auto deadline = after(Seconds(60));; os::sleep_for(Seconds(0.02))) {
    try {
      pg::Connection admin({url(shard) + " dbname=postgres user=postgres", "server " + shard});
      // No superuser: these are all the privileges that ballast needs.
      admin.execute(
          fmt::format("CREATE ROLE shop LOGIN REPLICATION PASSWORD '{}' IN ROLE pg_monitor;"
                      "GRANT SET ON PARAMETER session_replication_role TO shop",
                      password_));
      admin.execute("CREATE DATABASE shop OWNER shop");
      return;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::connection_lost) throw;
      if (server.running() && Clock::now() < deadline) continue;
      throw Error(ErrorKind::refused, "a PostgreSQL server did not start",
                  os::read_file(folder_.path / (shard + ".log")));
    }
  }
}

}  // namespace ballast::demo
