#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "move/identity_set.h"
#include "move/row_list.h"

namespace ballast::move {

// Finds the rows that only one of two sides has, whatever order they come in, with memory for those
// alone. It is an invertible Bloom lookup table: each row is added to three cells or taken from
// them, so equal rows cancel. A cell that is left with one row can be read, which clears it from
// its two other cells, and so on. That succeeds while there are about 1.25 cells for each such row.
class RowSketch {
 public:
  // It has fewer cells where they would take more than `most_bytes`, or where long identities would
  // more than double its size.
  RowSketch(std::size_t cells, std::size_t most_bytes);

  // `sign` is 1 for one side's rows and -1 for the other's. The opposite takes a row back out.
  void add(std::size_t table, const RowList& rows, int sign);

  // Their identities by table, or nothing if they are too many. No side may have had a row twice.
  [[nodiscard]] std::optional<std::vector<IdentitySet>> differences(std::size_t tables) &&;

  [[nodiscard]] std::size_t bytes() const { return words_.size() * sizeof(Word); }

 private:
  using Word = std::uint64_t;

  [[nodiscard]] std::span<Word> cell(std::size_t place);
  void widen(std::size_t width);
  void add_to_cells(std::span<const Word> row, Word sign);

  std::size_t most_bytes_;
  std::size_t cells_;  // For each of a row's three choices.
  std::size_t width_ = 0;
  std::vector<Word> words_;
};

}  // namespace ballast::move
