#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "core/slice.h"
#include "pg/connection.h"
#include "shard/preflight.h"
#include "shard/table.h"

// The single checks that preflight.cc puts together. None of them changes anything.
namespace ballast::shard::checks {

using Findings = std::vector<Finding>;

// One shard, and what several checks need to know of it.
struct Site {
  // Of whole tables, it looks only at those of `buckets`.
  Site(const Fleet& fleet, pg::Connection& connection, const RangeSet& buckets = {});

  // `table "t" on shard "a"`
  [[nodiscard]] std::string name_of(const Table& table) const;
  // Whether the table is there with its shard columns, so that its rows can be looked at.
  [[nodiscard]] bool has(std::size_t table) const;
  // The condition for the slice's rows in a table, named `alias` if one is given.
  [[nodiscard]] std::string rows_of(const Slice& slice, std::size_t table,
                                    const std::string& alias = {}) const;

  const Fleet& fleet;
  pg::Connection& connection;
  std::string label;
  Shard member;           // What the fleet has declared of it.
  std::size_t place = 0;  // Among the fleet's shards.
  std::string role;       // Quoted where need be.
  std::string database;   // Likewise.
  std::string encoding;
  // Missing ones included. Whole tables come last, so that all sites number the others alike.
  std::vector<Table> tables;
  // The start of a statement: a WITH clause that defines part(n, root, relid, keys), a row for each
  // table that exists and each partition below it. `n` is the index into `tables`.
  std::string with_parts;
  // What unique_values() has read of it, since a fleet has many pairs.
  std::optional<pg::Result> unique_indexes;
};

// adoption.cc
void adoptable(Site& site, Findings& findings);

// whole_tables.cc
void whole_tables_present(const Site& owner, Findings& findings);
void same_whole_tables(Site& source, Site& target, Findings& findings);

// server.cc
void privileges(Site& site, Findings& findings);
void standbys(Site& site, Findings& findings);
void lock_table(Site& site, std::span<const Table> tables, Findings& findings);
void change_capture(Site& source, Findings& findings);
void capacity(Site& source, Site& target, const Slice& slice, const Slice& stale,
              Findings& findings, std::optional<double> planned_bytes = {});

// tables.cc
void identities(Site& site, Findings& findings);
void table_kinds(Site& site, Findings& findings);
void unlisted_tables(Site& site, Findings& findings);
void large_objects(Site& source, Findings& findings);

// foreign_keys.cc. Only with `slice` are rows probed: for those that cross its edge, or, if it is
// empty, for all that link two keys.
void foreign_keys(Site& site, const Slice* slice, Findings& findings);
// The unlisted tables that sharded ones refer to are equal.
void same_parents(const std::vector<Site*>& sites, Findings& findings);

// likeness.cc
void same_server_kind(Site& one, Site& other, Findings& findings);
void same_columns(Site& one, Site& other, Findings& findings);
void known_types(Site& source, Site& target, Findings& findings);
void same_reference_tables(const std::vector<Site*>& sites, Findings& findings);

// clashes.cc. The search for values that clash stops at `deadline`, with a note.
void slice_absent(Site& target, const Slice& slice, const Slice& stale, Findings& findings);
void unique_values(Site& source, Site& target, const Slice& slice, Clock::time_point deadline,
                   Findings& findings);

// sequences.cc. With `one_way`, the sites are a source and its target.
void sequences(const std::vector<Site*>& sites, bool one_way, Findings& findings);

// The type that the key function wants of a table's shard column, by its place.
[[nodiscard]] KeyType part_type(const KeyFunction& function, std::size_t part);

}  // namespace ballast::shard::checks
