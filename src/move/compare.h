#pragma once

#include <functional>
#include <string>
#include <vector>

#include "catalog/proofs.h"
#include "move/chunker.h"
#include "move/leg.h"

// The two ways to compare rows: by their digest, and one by one.
namespace ballast::move {

// The same scan finds the rows that meet the condition `sought`, if given, for read_sought().
[[nodiscard]] std::string digest_sql(const MovingTable& table, const std::string& from_where,
                                     const std::string& sought = {});
// Gives a digest for each of the legs.
[[nodiscard]] std::string source_digest_sql(const Legs& legs, std::size_t table,
                                            const std::string& from_where);
[[nodiscard]] std::vector<catalog::Digest> read_digests(const pg::Result& result,
                                                        std::size_t routes = 1);
[[nodiscard]] IdentitySet read_sought(const pg::Result& result);

[[nodiscard]] catalog::Digest read_target_digest(pg::Connection& target, const Chunk& chunk);

// Books the time of a chunk whose digest has been read.
void pay_for_comparing(Throttle& throttle, Chunker& chunker, const Chunk& chunk);

// What a listing selects of each row, for RowList.
[[nodiscard]] std::string listed_columns(const MovingTable& table);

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
