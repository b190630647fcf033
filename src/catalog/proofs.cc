#include "catalog/proofs.h"

#include <fmt/core.h>

#include "core/sql_text.h"

namespace ballast::catalog {

std::map<std::int64_t, Proof> latest_proofs(pg::Connection& catalog,
                                            std::optional<std::int64_t> move) {
  const pg::Result result = catalog.query(R"(
    SELECT p.id, p.capture, p.tables, p.next_table, p.next_bound,
      p.complete AND p.tables <@ coalesce(c.tables, '{}'), c.rows, p.double_reads, p.seconds,
      coalesce(p.failure, (
        SELECT format('table "%s" differs in chunk %s: %s rows on the source, %s on the target%s',
          table_name, chunk, source_rows, target_rows,
          CASE WHEN source_rows = target_rows THEN ', with other values' END)
        FROM ballast.proof_chunk
        WHERE proof = p.id AND (source_rows, source_digest) <> (target_rows, target_digest)
        ORDER BY id LIMIT 1)), p.move
    FROM (SELECT DISTINCT ON (move) * FROM ballast.proof WHERE $1::bigint IS NULL OR move = $1
          ORDER BY move, id DESC) p,
      LATERAL (SELECT array_agg(DISTINCT table_name) AS tables, sum(source_rows) AS rows
               FROM ballast.proof_chunk WHERE proof = p.id) c)",
                                          {move});
  std::map<std::int64_t, Proof> proofs;
  for (const pg::Row row : result) {
    proofs[row.integer(10)] = {row.integer(0),       row.text(1),
                               row.array(2),         static_cast<std::size_t>(row.integer(3)),
                               row.array(4),         row.boolean(5),
                               row.integer(6),       row.integer(7),
                               Seconds(row.real(8)), row.text(9)};
  }
  return proofs;
}

std::optional<Proof> latest_proof(pg::Connection& catalog, std::int64_t move) {
  std::map<std::int64_t, Proof> found = latest_proofs(catalog, move);
  return found.empty() ? std::nullopt : std::optional(std::move(found.at(move)));
}

Proof start_proof(pg::Connection& catalog, std::int64_t move, const std::string& capture,
                  const std::vector<std::string>& tables) {
  const pg::Result result = catalog.query(
      "INSERT INTO ballast.proof (move, capture, tables) VALUES ($1, $2, $3) RETURNING id",
      {move, capture, sql::array(tables)});
  return {result[0].integer(0), capture, tables};
}

void record_proof(pg::Connection& catalog, const Proof& proof,
                  const std::vector<ComparedChunk>& chunks) {
  std::string statements;
  for (const ComparedChunk& chunk : chunks) {
    statements +=
        fmt::format("INSERT INTO ballast.proof_chunk VALUES (DEFAULT, {}, {}, {}, {}, {}, {}, {});",
                    proof.id, sql::literal(chunk.table), sql::literal(chunk.chunk),
                    chunk.source.rows, chunk.target.rows, chunk.source.sum, chunk.target.sum);
  }
  catalog.execute(statements +
                  fmt::format("UPDATE ballast.proof SET next_table = {}, next_bound = {}, complete "
                              "= {}, double_reads = {},"
                              " seconds = {} WHERE id = {}",
                              proof.next_table, sql::literal(sql::array(proof.next_bound)),
                              proof.complete, proof.double_reads, proof.took.count(), proof.id));
}

void record_failure(pg::Connection& catalog, std::int64_t proof, const std::string& failure) {
  catalog.query("UPDATE ballast.proof SET failure = $2 WHERE id = $1", {proof, failure});
}

}  // namespace ballast::catalog
