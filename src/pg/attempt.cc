#include "pg/attempt.h"

namespace ballast::pg {

std::optional<Error> attempt(Connection& connection, const std::string& statements) {
  try {
    connection.execute("SAVEPOINT attempt;" + statements + "; RELEASE attempt");
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::database) throw;
    connection.execute("ROLLBACK TO attempt; RELEASE attempt");
    return error;
  }
}

}  // namespace ballast::pg
