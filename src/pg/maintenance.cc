#include "pg/maintenance.h"

namespace ballast::pg {

void maintain(Connection& connection, const std::string& statement) {
  const std::string pinned =
      connection.execute_all("SHOW search_path; RESET search_path")[0][0].text(0);
  try {
    connection.execute(statement);
  } catch (...) {
    connection.close();
    throw;
  }
  connection.execute("SET search_path = " + pinned);
}

}  // namespace ballast::pg
