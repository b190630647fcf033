#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct pg_result;

namespace ballast::pg {

// One row of a Result, which must outlive it. NULL reads as empty, zero or false.
class Row {
 public:
  Row(const pg_result* result, int index) : result_(result), index_(index) {}

  [[nodiscard]] bool is_null(int column) const;
  [[nodiscard]] std::string_view view(int column) const;
  [[nodiscard]] std::string text(int column) const { return std::string(view(column)); }
  [[nodiscard]] std::int64_t integer(int column) const;
  [[nodiscard]] double real(int column) const;
  [[nodiscard]] bool boolean(int column) const { return view(column) == "t"; }
  [[nodiscard]] std::vector<std::string> array(int column) const;
  [[nodiscard]] std::vector<std::string> texts() const;

  // A row is its own iterator.
  const Row& operator*() const { return *this; }
  void operator++() { ++index_; }
  bool operator==(const Row&) const = default;

 private:
  const pg_result* result_;
  int index_;
};

class Result {
 public:
  explicit Result(pg_result* result = nullptr);

  [[nodiscard]] int size() const;
  [[nodiscard]] bool empty() const { return size() == 0; }
  // Fails with `database` if there is no such row.
  [[nodiscard]] Row operator[](int index) const;
  [[nodiscard]] Row begin() const { return {result_.get(), 0}; }
  [[nodiscard]] Row end() const { return {result_.get(), size()}; }
  [[nodiscard]] std::vector<std::string> column(int index) const;
  // The rows that an INSERT, UPDATE, DELETE or COPY touched.
  [[nodiscard]] std::int64_t affected() const;
  [[nodiscard]] pg_result* native() const { return result_.get(); }

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

}  // namespace ballast::pg
