#include "control/table_lookup.h"

#include <fmt/core.h>

#include <functional>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"
#include "shard/own_tables.h"

namespace ballast::control {
namespace {

std::string loose(const std::string& name) { return to_lower(replace_all(name, "\"", "")); }

std::string suggestion(const std::string& text, const std::vector<std::string>& names,
                       std::string_view plural) {
  if (const auto meant = closest(text, names)) return fmt::format("Did you mean \"{}\"?", *meant);
  if (names.empty()) return fmt::format("There are no {} there: check the address.", plural);
  return fmt::format("The {} there are {}.", plural, join_some(names, 12));
}

}  // namespace

std::vector<TableName> list_tables(pg::Connection& connection) {
  std::vector<TableName> tables;
  for (const pg::Row row : connection.execute(fmt::format(
           "SELECT nspname, relname FROM {} ORDER BY 1, 2", shard::application_tables_sql))) {
    tables.push_back({row.text(0), row.text(1)});
  }
  return tables;
}

TableName find_table(const std::string& text, const std::vector<TableName>& tables,
                     const std::string& place) {
  using Match = std::function<bool(const TableName&)>;
  const std::string bare = replace_all(text, "\"", "");
  const auto qualified = [](const TableName& table) { return table.schema + "." + table.name; };
  const std::vector<Match> from_strict_to_loose = {
      [&](const TableName& table) { return table.display() == text || table.sql() == text; },
      [&](const TableName& table) { return table.display() == bare || qualified(table) == bare; },
      [&](const TableName& table) {
        return loose(table.display()) == loose(text) || loose(qualified(table)) == loose(text);
      },
      [&](const TableName& table) { return loose(table.name) == loose(text); }};
  for (const Match& matches : from_strict_to_loose) {
    std::vector<std::string> spellings;
    const TableName* found = nullptr;
    for (const TableName& table : tables) {
      if (!matches(table)) continue;
      found = &table;
      spellings.push_back(table.sql());
    }
    if (found != nullptr && spellings.size() == 1) return *found;
    if (spellings.size() > 1) {
      throw Error(ErrorKind::invalid,
                  fmt::format("\"{}\" could mean several tables {}", text, place), "",
                  fmt::format("Write one of {}.", join_some(spellings, 6)));
    }
  }
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const TableName& table : tables) names.push_back(table.display());
  throw Error(ErrorKind::invalid, fmt::format("there is no table \"{}\" {}", bare, place), "",
              suggestion(bare, names, "tables"));
}

TableName find_table_or_spelling(const std::string& text, const std::vector<TableName>& tables) {
  try {
    return find_table(text, tables, "");
  } catch (const Error&) {
    const std::string bare = replace_all(text, "\"", "");
    const std::size_t dot = bare.find('.');
    if (dot == std::string::npos) return {"public", bare};
    return {bare.substr(0, dot), bare.substr(dot + 1)};
  }
}

std::string find_column(pg::Connection& connection, const TableName& table,
                        const std::string& text) {
  const std::vector<std::string> columns =
      connection
          .query(
              "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0"
              " AND NOT attisdropped ORDER BY attnum",
              {table.sql()})
          .column(0);
  std::vector<std::string> alike;
  for (const std::string& column : columns) {
    if (column == text || sql::identifier(column) == text) return column;
    if (loose(column) == loose(text)) alike.push_back(column);
  }
  if (alike.size() == 1) return alike.front();
  throw Error(ErrorKind::invalid,
              fmt::format(R"(table "{}" has no column "{}" on {})", table.display(), text,
                          connection.label()),
              "", suggestion(text, columns, "columns"));
}

}  // namespace ballast::control
