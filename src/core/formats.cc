#include "core/formats.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/schema_text.h"

namespace ballast {

int current_format(Schema schema) { return 1 + static_cast<int>(migration_steps(schema).size()); }

void require_current_format(Schema schema, std::string_view what, std::int64_t found) {
  if (migration_sql(schema, what, found).empty()) return;
  throw Error(
      ErrorKind::refused, fmt::format("{} was written by an older ballast", what),
      fmt::format("Its format is {}, and this release needs {}.", found, current_format(schema)),
      R"(Run "ballast migrate".)");
}

std::string migration_sql(Schema schema, std::string_view what, std::int64_t found) {
  require_known_format(what, found, current_format(schema));
  if (found < 1) {
    throw Error(ErrorKind::refused, fmt::format("{} has the unknown format {}", what, found),
                "No release of ballast writes it.",
                "Restore the schema \"ballast\" from a backup.");
  }
  const std::vector<std::string> steps = migration_steps(schema);
  std::string statements;
  // A step may end in a comment, or without a semicolon.
  for (auto step = steps.begin() + (found - 1); step != steps.end(); ++step)
    statements += *step + "\n;";
  return statements;
}

}  // namespace ballast
