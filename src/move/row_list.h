#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ballast::move {

// Hashes of rows, each with its row's identity as IdentitySet::pack() writes it.
class RowList {
 public:
  void add(std::int64_t hash, std::span<const std::string_view> identity);
  // Takes a line of a text COPY: the hash, and then the identity's columns.
  void add_line(std::string_view line);
  void sort_by_hash();

  [[nodiscard]] std::size_t size() const { return rows_.size(); }
  [[nodiscard]] std::size_t bytes() const { return rows_.size() * sizeof(Row) + packed_.size(); }
  [[nodiscard]] std::int64_t hash(std::size_t place) const { return rows_[place].hash; }
  [[nodiscard]] std::string_view identity(std::size_t place) const {
    return std::string_view(packed_).substr(rows_[place].start, rows_[place].length);
  }

 private:
  struct Row {
    std::int64_t hash = 0;
    std::uint32_t start = 0;
    std::uint32_t length = 0;
  };

  void close_row(std::int64_t hash, std::size_t start);

  std::vector<Row> rows_;
  std::string packed_;
};

}  // namespace ballast::move
