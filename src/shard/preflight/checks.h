#pragma once

#include <string>
#include <vector>

#include "core/fleet.h"
#include "pg/connection.h"
#include "shard/preflight.h"
#include "shard/table.h"

// The single checks that preflight.cc puts together. None of them changes anything.
namespace ballast::shard::checks {

using Findings = std::vector<Finding>;

// One shard, and what several checks need to know of it.
struct Site {
  Site(const Fleet& fleet, pg::Connection& connection);

  // `table "t" on shard "a"`
  [[nodiscard]] std::string name_of(const Table& table) const;

  const Fleet& fleet;
  pg::Connection& connection;
  std::string label;
  std::string role;      // Quoted where need be.
  std::string database;  // Likewise.
  std::string encoding;
  std::vector<Table> tables;  // In the fleet's order, missing ones included.
  // The start of a statement: a WITH clause that defines part(n, root, relid, key), a row for each
  // table that exists and each partition below it. `n` is the index into `tables`.
  std::string with_parts;
};

// adoption.cc
void adoptable(Site& site, Findings& findings);

}  // namespace ballast::shard::checks
