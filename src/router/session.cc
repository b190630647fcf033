#include "router/session.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <thread>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"
#include "pg/keywords.h"
#include "pg/url.h"

namespace ballast::router {
namespace {

pg::Result checked(PGconn* connection, PGresult* given) {
  pg::Result result(given);
  const ExecStatusType status = PQresultStatus(given);
  if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return result;
  const char* const sqlstate = PQresultErrorField(given, PG_DIAG_SQLSTATE);
  throw Error(
      PQstatus(connection) == CONNECTION_OK ? ErrorKind::database : ErrorKind::connection_lost,
      std::string(trim(PQerrorMessage(connection))), "", "", sqlstate == nullptr ? "" : sqlstate);
}

pg::Result execute(PGconn* connection, const std::string& statements) {
  return checked(connection, PQexec(connection, statements.c_str()));
}

void roll_back(PGconn* connection) {
  if (PQtransactionStatus(connection) != PQTRANS_IDLE) PQclear(PQexec(connection, "ROLLBACK"));
}

}  // namespace

Session::Session(Router& router, const std::string& login, HeatRecorder* heat)
    : reader_(router), login_(pg::parse_url(login)), heat_(heat) {
  // Keys are hashed as UTF-8.
  login_["client_encoding"] = "UTF8";
  login_.emplace("fallback_application_name", "ballast router");
}

Position Session::position(const View& view, std::string_view key) {
  const KeyFunction& function = view.fleet.key;
  if (const auto position = position_of(function, key)) return *position;
  const std::string canonical = canonical_key(function.type, key);
  if (function.sql.empty()) {
    if (const auto position = position_of(function, canonical)) return *position;
    throw Error(ErrorKind::invalid, fmt::format("key \"{}\" has no position in the map", key));
  }
  Positions& known = reader_.asked_positions(view);
  if (!known.contains(canonical)) known.merge(reader_.router().ask_positions({canonical}));
  return known.at(canonical);
}

const std::string& Session::locate(std::string_view key, SaltValue salt) {
  if (!reader_.view()->map.salts.empty()) {
    const ShardId shard = place(key, salt).route.shard;
    return reader_.view()->names[shard];
  }
  const View& view = *reader_.view();
  return view.names[view.routes.find(key, position(view, key)).shard];
}

Session::Place Session::place(std::string_view key, SaltValue salt) {
  Place place{reader_.view()};
  place.key = canonical_key(place.view->fleet.key.type, key);
  place.position = position(*place.view, place.key);
  place.route = place.view->routes.find(place.key, place.position);
  const auto salted = place.view->map.salts.find(place.key);
  if (salted == place.view->map.salts.end()) return place;
  const auto& [column, owners] = salted->second;
  if (!salt) {
    throw Error(ErrorKind::refused, fmt::format("key {} is salted", place.key), "",
                fmt::format("Also give the value of column \"{}\".", column));
  }
  const int way = way_of(static_cast<int>(owners.size()), salt);
  place.route.shard = place.view->id_of(owners[way]);
  place.way = fmt::format(", {}, {}, {}", sql::literal(column), owners.size(), way);
  return place;
}

PGconn* Session::connection(const Place& place) {
  const Shard& shard = place.view->shard(place.route.shard);
  Link& link = links_[place.route.shard];
  if (link.url == shard.url && PQtransactionStatus(link.connection.get()) == PQTRANS_IDLE)
    return link.connection.get();
  link = {shard.url, {pg::connect_with(login_keywords(shard.url, login_)), PQfinish}};
  if (PQstatus(link.connection.get()) != CONNECTION_OK) {
    throw Error(ErrorKind::connection_lost,
                fmt::format("could not connect to shard \"{}\"", shard.name),
                std::string(trim(PQerrorMessage(link.connection.get()))));
  }
  return link.connection.get();
}

Session::Place Session::guarded(std::string_view key, const std::function<void(pg_conn*)>& work,
                                const std::string& begin, SaltValue salt) {
  for (Backoff backoff;;) {
    Place found = place(key, salt);
    PGconn* const server = connection(found);
    bool owned = false;
    try {
      execute(server, fmt::format("{}; SELECT ballast.guard({}{})", begin, sql::literal(found.key),
                                  found.way));
      owned = true;
      work(server);
      // COMMIT of a failed transaction would report no error.
      if (PQtransactionStatus(server) == PQTRANS_INERROR) {
        throw Error(ErrorKind::database, "a statement of the transaction failed",
                    PQerrorMessage(server), "", "25P02");
      }
      execute(server, "COMMIT");
      return found;
    } catch (const Error& error) {
      roll_back(server);
      // A connection may have broken while it was idle.
      const bool passing =
          error.sqlstate() == "BA001" || (error.transient() && !backoff.retrying());
      const std::optional<Seconds> pause = !owned && passing ? backoff.next() : std::nullopt;
      if (!pause) throw;
      std::this_thread::sleep_for(*pause);
    } catch (...) {
      roll_back(server);
      throw;
    }
  }
}

void Session::transact(std::string_view key, const std::function<void(pg_conn*)>& work,
                       const std::string& begin, SaltValue salt) {
  const auto start = Clock::now();
  report(guarded(key, work, begin, salt), true, start);
}

pg::Result Session::read(std::string_view key, const char* query,
                         const std::vector<const char*>& parameters, SaltValue salt) {
  const auto start = Clock::now();
  pg::Result result;
  const auto run = [&](PGconn* server) {
    return PQexecParams(server, query, static_cast<int>(parameters.size()), nullptr,
                        parameters.data(), nullptr, nullptr, 0);
  };
  Place found = place(key, salt);
  bool current = false;
  if (found.route.move == 0 && found.way.empty() && reader_.router().leased()) {
    result = pg::Result(run(connection(found)));
    current = PQresultStatus(result.native()) == PGRES_TUPLES_OK &&
              reader_.vouches_for(*found.view, found.route.shard, found.key, found.position);
  }
  if (!current)
    found = guarded(
        key, [&](PGconn* server) { result = checked(server, run(server)); }, "BEGIN READ ONLY",
        salt);
  reader_.note_read(*found.view, found.route, found.key);
  report(found, false, start);
  return result;
}

void Session::report(const Place& place, bool write, Clock::time_point start) {
  if (heat_ != nullptr)
    heat_->record({place.view->names[place.route.shard], place.key, place.position, write,
                   Clock::now() - start});
}

}  // namespace ballast::router
