#include "pg/result.h"

#include <libpq-fe.h>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"

namespace ballast::pg {

bool Row::is_null(int column) const { return PQgetisnull(result_, index_, column) != 0; }

std::string_view Row::view(int column) const {
  return {PQgetvalue(result_, index_, column),
          static_cast<std::size_t>(PQgetlength(result_, index_, column))};
}

std::int64_t Row::integer(int column) const {
  if (is_null(column)) return 0;
  if (const auto value = parse_integer(view(column))) return *value;
  throw Error(ErrorKind::database, "expected a whole number from the server, got " + text(column));
}

double Row::real(int column) const { return parse_real(view(column)).value_or(0); }

std::vector<std::string> Row::array(int column) const { return sql::parse_array(view(column)); }

std::vector<std::string> Row::texts() const {
  std::vector<std::string> values;
  values.reserve(PQnfields(result_));
  for (int column = 0; column < PQnfields(result_); ++column) values.push_back(text(column));
  return values;
}

Result::Result(pg_result* result) : result_(result, PQclear) {}

int Result::size() const { return PQntuples(result_.get()); }

Row Result::operator[](int index) const {
  if (index >= size()) throw Error(ErrorKind::database, "expected a row from the server");
  return {result_.get(), index};
}

std::vector<std::string> Result::column(int index) const {
  std::vector<std::string> values;
  for (const Row row : *this) values.push_back(row.text(index));
  return values;
}

std::int64_t Result::affected() const {
  return parse_integer(PQcmdTuples(result_.get())).value_or(0);
}

}  // namespace ballast::pg
