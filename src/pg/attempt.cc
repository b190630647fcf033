#include "pg/attempt.h"

#include "core/error.h"

namespace ballast::pg {

std::optional<std::string> attempt(Connection& connection, const std::string& statements) {
  try {
    connection.execute("SAVEPOINT attempt;" + statements + "; RELEASE attempt");
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::database) throw;
    connection.execute("ROLLBACK TO attempt; RELEASE attempt");
    return error.what();
  }
}

}  // namespace ballast::pg
