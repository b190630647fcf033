#include "core/schema_text.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/salt.h"
#include "core/text.h"

namespace ballast {

std::string schema_for(const KeyFunction& function, std::string_view statements) {
  // The body is parsed now, so no caller's search_path can change its meaning.
  return fmt::format(
      "CREATE SCHEMA IF NOT EXISTS ballast; GRANT USAGE ON SCHEMA ballast TO PUBLIC; {}"
      "CREATE OR REPLACE FUNCTION ballast.position_of(key {}) RETURNS bigint"
      " IMMUTABLE PARALLEL SAFE RETURN {};"
      "GRANT EXECUTE ON FUNCTION ballast.position_of TO PUBLIC; {}",
      hash_functions_sql(), sql_type(function.type), position_sql(function, "key"),
      replace_all(way_function_sql + std::string(statements), "{{key}}", sql_type(function.type)));
}

void require_known_format(std::string_view what, std::int64_t found, int known) {
  if (found <= known) return;
  throw Error(ErrorKind::refused, fmt::format("{} was written by a newer ballast", what),
              fmt::format("Its format is {}, and this release reads up to {}.", found, known),
              "Upgrade ballast on this machine.");
}

}  // namespace ballast
