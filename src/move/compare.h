#pragma once

#include <functional>
#include <string>
#include <vector>

#include "catalog/proofs.h"
#include "move/chunker.h"
#include "move/leg.h"

// The two ways to compare rows: by their digest, and one by one.
namespace ballast::move {

// The aggregate `also` is read in the same scan, and is the last column.
[[nodiscard]] std::string digest_sql(const MovingTable& table, const std::string& from_where,
                                     const std::string& also = "NULL");
// Gives a digest for each of the legs.
[[nodiscard]] std::string source_digest_sql(const Legs& legs, std::size_t table,
                                            const std::string& from_where);
[[nodiscard]] std::vector<catalog::Digest> read_digests(const pg::Result& result,
                                                        std::size_t routes = 1);

[[nodiscard]] catalog::Digest read_target_digest(pg::Connection& target, const Chunk& chunk);

// Books the time of a chunk whose digest has been read.
void pay_for_comparing(Throttle& throttle, Chunker& chunker, const Chunk& chunk);

// Some rows of one side. `begin` opens a transaction or a savepoint, which the caller ends.
struct Selection {
  pg::Connection& connection;
  std::string begin;
  std::string from_where;
};

struct Compared {
  catalog::Digest source;
  catalog::Digest target;
  catalog::Digest shared;  // The rows that both have.
};

// compare_rows() takes any number, but is quickest for up to about this many.
inline constexpr double rows_per_comparison = 60'000;

// Hands the identities of the rows that only one side has to `differing`, in sets of a bounded
// size. That may use both connections.
Compared compare_rows(const MovingTable& table, const Selection& source, const Selection& target,
                      const std::function<void(IdentitySet)>& differing);

}  // namespace ballast::move
