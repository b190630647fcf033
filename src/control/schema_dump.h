#pragma once

#include <set>
#include <string>
#include <vector>

#include "pg/connection.h"

namespace ballast::control {

// An application's schema, without anything of ballast's, as statements for another database.
struct SchemaDump {
  std::string essential;  // Types, tables, functions, indexes, constraints and the like.
  // Grants, comments and event triggers, which a role that is no superuser may be unable to repeat.
  std::vector<std::string> optional;
};

// Which of a database's objects to dump.
struct DumpScope {
  std::set<std::string> objects;  // Each as the OIDs of its catalog and its own: "1259 16386".
  // Only those, and with no partition attached; or else all but those.
  bool only = false;

  [[nodiscard]] bool holds(const std::string& object) const {
    return objects.contains(object) == only;
  }
};

// Runs pg_dump on `model`, leaving out the schemas that `destination` has already. Fails with
// `refused` if no pg_dump on this machine is new enough.
[[nodiscard]] SchemaDump dump_schema(pg::Connection& model, pg::Connection& destination,
                                     const DumpScope& scope);

// The statements of a script by pg_restore that has no dollar quotes, without its comments.
[[nodiscard]] std::vector<std::string> split_statements(const std::string& script);

}  // namespace ballast::control
