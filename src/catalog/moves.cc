#include "catalog/moves.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "catalog/catalog.h"
#include "core/error.h"
#include "core/sql_text.h"

namespace ballast::catalog {
namespace {

constexpr std::array<std::string_view, 3> kinds{"slice", "rekey", "rebuild"};
constexpr std::array<std::string_view, 3> methods{"online", "offline", "dual-write"};

template <typename Choice>
Choice parse(const std::array<std::string_view, 3>& names, std::string_view name) {
  return static_cast<Choice>(std::ranges::find(names, name) - names.begin());
}

// Sets a column of the move and of those that travel with it.
void give_order(pg::Connection& catalog, std::int64_t id, const char* column,
                const pg::Parameter& value) {
  catalog.query(
      fmt::format("UPDATE ballast.move m SET {} = $2 FROM ballast.move named"
                  " WHERE named.id = $1 AND (m.id = $1 OR m.version IS NULL AND"
                  " (m.convoy = named.convoy OR m.kind = 'rekey' AND m.plan = named.plan))",
                  column),
      {id, value});
}

std::optional<double> optional_real(const pg::Row& row, int column) {
  return row.is_null(column) ? std::nullopt : std::optional(row.real(column));
}

std::vector<Move> select_moves(pg::Connection& catalog, const char* condition,
                               const std::vector<pg::Parameter>& parameters = {}) {
  std::vector<Move> moves;
  for (const pg::Row row : catalog.ask_again(fmt::format(R"(
      SELECT source, target, ranges, keys, except_keys, reason, plan, estimated_bytes, max_rate,
        undoes, id, stage, paused, deferred, id IN (SELECT move FROM ballast.live_claim), worker,
        rows_copied, bytes_copied, rows_repaired, fraction, rows_per_s, bytes_per_s, eta_s,
        lag_bytes, waiting, error, base_version, notice, seal, version, handed_over, pause_ms,
        extract(epoch FROM coalesce(switched_at, finished_at, clock_timestamp()) - started_at),
        extract(epoch FROM clock_timestamp() - switched_at),
        extract(epoch FROM clock_timestamp() - created_at), has_turn, held, ways,
        kind, method, details, convoy, extract(epoch FROM clock_timestamp() - finished_at)
      FROM ballast.move WHERE {} ORDER BY id)",
                                                         condition),
                                             parameters)) {
    const MoveRequest request{row.text(0),
                              row.text(1),
                              {parse_multirange(row.view(2)), to_key_set(row.array(3)),
                               to_key_set(row.array(4)), parse_ways(row.array(37))},
                              row.text(5),
                              row.text(6),
                              row.integer(7),
                              row.text(8),
                              row.is_null(9) ? std::nullopt : std::optional(row.integer(9)),
                              parse<Kind>(kinds, row.view(38)),
                              parse<Method>(methods, row.view(39)),
                              row.text(40)};
    const Progress progress{row.integer(16),        row.integer(17), row.integer(18),
                            row.real(19),           row.real(20),    row.real(21),
                            optional_real(row, 22), row.integer(23), row.text(24)};
    moves.push_back({request,
                     row.integer(10),
                     parse_stage(row.view(11)),
                     row.boolean(12),
                     row.boolean(13),
                     row.boolean(14),
                     row.text(15),
                     progress,
                     row.text(25),
                     row.integer(26),
                     row.integer(27),
                     row.text(28),
                     row.integer(29),
                     row.boolean(30),
                     optional_real(row, 31),
                     Seconds(row.real(32)),
                     Seconds(row.real(33)),
                     Seconds(row.real(34)),
                     row.boolean(14) && row.boolean(35),
                     row.boolean(36),
                     row.integer(41),
                     Seconds(row.real(42))});
  }
  return moves;
}

}  // namespace

std::string to_string(Kind kind) { return std::string(kinds.at(static_cast<std::size_t>(kind))); }

std::string to_string(Method method) {
  return std::string(methods.at(static_cast<std::size_t>(method)));
}

std::int64_t create_move(pg::Connection& catalog, const MoveRequest& request,
                         std::optional<std::int64_t> convoy) {
  return catalog
      .query(R"(
    INSERT INTO ballast.move (source, target, ranges, keys, plan, undoes, reason, who,
                              estimated_bytes, max_rate, ways, kind, method, details, joins,
                              base_version)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15,
            (SELECT version FROM ballast.fleet))
    RETURNING id)",
             {request.from, request.to, to_multirange(request.slice.ranges),
              sql::array(request.slice.keys), request.plan, request.undoes, request.reason,
              current_operator(), request.estimated_bytes, request.max_rate,
              sql::array(to_fields(request.slice.ways)), to_string(request.kind),
              to_string(request.method), request.details, convoy})[0]
      .integer(0);
}

std::vector<Move> load_moves(pg::Connection& catalog) { return select_moves(catalog, "true"); }

std::vector<Move> load_open_moves(pg::Connection& catalog) {
  return select_moves(catalog, "stage NOT IN ('done', 'aborted')");
}

Move load_move(pg::Connection& catalog, std::int64_t id) {
  std::vector<Move> moves = select_moves(catalog, "id = $1", {id});
  if (moves.empty()) {
    throw Error(ErrorKind::invalid, fmt::format("there is no move {}", id), "",
                R"("ballast status" lists the moves.)");
  }
  return std::move(moves.front());
}

void set_paused(pg::Connection& catalog, std::int64_t id, bool paused) {
  give_order(catalog, id, "paused", paused);
}

void set_deferred(pg::Connection& catalog, std::int64_t id, bool deferred) {
  give_order(catalog, id, "deferred", deferred);
}

void set_held(pg::Connection& catalog, std::int64_t id, bool held) {
  give_order(catalog, id, "held", held);
}

void set_max_rate(pg::Connection& catalog, std::int64_t id, const std::string& rate) {
  give_order(catalog, id, "max_rate", rate);
}

bool request_abort(pg::Connection& catalog, std::int64_t id) {
  return catalog
             .query(R"(
    UPDATE ballast.move m SET stage = 'aborting', paused = false, deferred = false
    FROM ballast.move named WHERE named.id = $1 AND m.version IS NULL AND m.stage <> 'aborted'
      AND (m.id = $1 OR m.kind = 'rekey' AND m.plan = named.plan))",
                    {id})
             .affected() > 0;
}

void require_aborted(pg::Connection& catalog, std::int64_t id) {
  if (load_move(catalog, id).stage == Stage::aborted) return;
  throw Error(ErrorKind::refused, fmt::format("cannot abort move {}: it has switched", id), "",
              fmt::format("Run \"ballast rollback {}\" to go back.", id));
}

Slice left_on_source(const Move& move, const std::vector<Move>& all, const Locator& locate) {
  Slice left = move.slice;
  for (const Move& later : all) {
    if (later.version > move.version && later.to == move.from) {
      left = subtract(left, later.slice, locate);
    }
  }
  return left;
}

}  // namespace ballast::catalog
