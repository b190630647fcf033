#include "shard/fingerprint.h"

#include <fmt/core.h>

namespace ballast::shard {

Fingerprint fingerprint(pg::Connection& connection, const TableName& table) {
  const std::string columns =
      connection
          .query(
              "SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname) FROM pg_attribute"
              " WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped",
              {table.sql()})[0]
          .text(0);
  if (columns.empty()) return {};
  const pg::Result rows = connection.execute(
      fmt::format("SELECT count(*), sum(hashtextextended(row({})::text COLLATE \"C\", 0)) FROM {}",
                  columns, table.sql()));
  return {columns, rows[0].integer(0), rows[0].text(1)};
}

}  // namespace ballast::shard
