#include "pg/cursor.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <algorithm>

namespace ballast::pg {
namespace {

constexpr int first_fetch_rows = 200;
constexpr std::size_t fetch_bytes = 1U << 20U;

}  // namespace

Cursor::Cursor(Connection& connection, const std::string& before, const std::string& query)
    : connection_(connection), asked_(first_fetch_rows) {
  connection_.send(fmt::format(
      "{} SET LOCAL cursor_tuple_fraction = 1; DECLARE walk CURSOR FOR {}; FETCH {} FROM walk",
      before, query, asked_));
}

std::optional<Row> Cursor::next() {
  if (rows_.native() == nullptr) {
    rows_ = std::move(connection_.receive().back());
  } else if (index_ == asked_) {
    const std::size_t row_bytes = PQresultMemorySize(rows_.native()) / asked_;
    asked_ = static_cast<int>(std::max<std::size_t>(1, fetch_bytes / row_bytes));
    rows_ = connection_.execute(fmt::format("FETCH {} FROM walk", asked_));
    index_ = 0;
  }
  if (index_ == rows_.size()) return std::nullopt;
  return rows_[index_++];
}

}  // namespace ballast::pg
