#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/units.h"
#include "pg/connection.h"

namespace ballast::catalog {

struct Digest {
  std::int64_t rows = 0;
  std::uint64_t sum = 0;  // Of the rows' hashes, modulo 2^64.

  Digest& operator+=(const Digest& more) {
    rows += more.rows;
    sum += more.sum;
    return *this;
  }
  Digest operator-(const Digest& less) const { return {rows - less.rows, sum - less.sum}; }
  bool operator==(const Digest&) const = default;
};

struct ComparedChunk {
  std::string table;
  std::string chunk;
  Digest source;
  Digest target;
};

// One pass over a move's tables, as recorded.
struct Proof {
  std::int64_t id = 0;
  std::string capture;
  std::vector<std::string> tables;
  std::size_t next_table = 0;
  std::vector<std::string> next_bound;
  // It has reached the end, and a chunk is on record for every table.
  bool complete = false;
  std::int64_t rows = 0;
  std::int64_t double_reads = 0;
  Seconds took{};
  // What differed, worked out from the recorded counts and digests. Empty if nothing did.
  std::string difference;

  [[nodiscard]] bool holds() const { return complete && difference.empty(); }
};

[[nodiscard]] std::optional<Proof> latest_proof(pg::Connection& catalog, std::int64_t move);
// By move: of that one, or else of all.
[[nodiscard]] std::map<std::int64_t, Proof> latest_proofs(pg::Connection& catalog,
                                                          std::optional<std::int64_t> move);

// Call these in a transaction that has checked the claim.
Proof start_proof(pg::Connection& catalog, std::int64_t move, const std::string& capture,
                  const std::vector<std::string>& tables);
// Adds the chunks, and stores where the pass goes on, its time and its double reads.
void record_proof(pg::Connection& catalog, const Proof& proof,
                  const std::vector<ComparedChunk>& chunks);
void record_failure(pg::Connection& catalog, std::int64_t proof, const std::string& failure);

}  // namespace ballast::catalog
