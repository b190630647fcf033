#pragma once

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

// Runs pg_dump on `model`, leaving out the schemas that `destination` has already. Fails with
// `refused` if no pg_dump on this machine is new enough.
[[nodiscard]] SchemaDump dump_schema(pg::Connection& model, pg::Connection& destination);

// The statements of a script by pg_restore that has no dollar quotes, without its comments.
[[nodiscard]] std::vector<std::string> split_statements(const std::string& script);

}  // namespace ballast::control
