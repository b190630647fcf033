#pragma once

#include <optional>
#include <string>

#include "pg/connection.h"

namespace ballast::pg {

// Reads a query's rows in bounded memory, however many and however wide they are. One at a time
// for each transaction, or savepoint. After the first next(), the connection can be used between
// rows.
class Cursor {
 public:
  // Sends the statements in `before` and the query, without waiting for the server.
  Cursor(Connection& connection, const std::string& before, const std::string& query);

  // The row lasts until the next call.
  std::optional<Row> next();

 private:
  Connection& connection_;
  Result rows_;
  int index_ = 0;
  int asked_;
};

}  // namespace ballast::pg
