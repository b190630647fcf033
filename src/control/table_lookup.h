#pragma once

#include <string>
#include <vector>

#include "core/fleet.h"
#include "pg/connection.h"

// From names as people write them to names as a database has them.
namespace ballast::control {

// The application's tables, partitions left out.
[[nodiscard]] std::vector<TableName> list_tables(pg::Connection& connection);

// The table that `text` means: as spelled, quoted or not, or else in any letter case; without a
// schema, the one in "public" or the only one of that name. Fails with `invalid`, suggesting one.
// `place` ends the sentence "there is no table X ...".
[[nodiscard]] TableName find_table(const std::string& text, const std::vector<TableName>& tables,
                                   const std::string& place);

// For a table that only some shards may have: as find_table(), or else just as `text` spells it.
[[nodiscard]] TableName find_table_or_spelling(const std::string& text,
                                               const std::vector<TableName>& tables);

// As find_table(), for a column of the table.
[[nodiscard]] std::string find_column(pg::Connection& connection, const TableName& table,
                                      const std::string& text);

}  // namespace ballast::control
