#include "move/row_sketch.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>
#include <utility>

namespace ballast::move {
namespace {

using Word = std::uint64_t;

// A row's words, which a cell sums: these, and then its identity padded with zeros.
enum Field : std::uint8_t { key, check, label, first_of_identity };

constexpr std::size_t choices = 3;
constexpr std::size_t usual_cell_bytes = 64;
constexpr unsigned half_word = 32;

// SplitMix64's finaliser, for the `variant`th number that follows from a key.
Word scrambled(Word word, Word variant) {
  word += (variant + 1) * 0x9E3779B97F4A7C15U;
  word = (word ^ (word >> 30U)) * 0xBF58476D1CE4E5B9U;
  word = (word ^ (word >> 27U)) * 0x94D049BB133111EBU;
  return word ^ (word >> 31U);
}

Word check_of(Word row_key) { return scrambled(row_key, choices) | 1U; }

// With half as many cells, a row's place is halved too.
std::size_t place_of(Word row_key, std::size_t choice, std::size_t cells) {
  return (choice * cells) + (((scrambled(row_key, choice) >> half_word) * cells) >> half_word);
}

// Rounds down to a number that can be halved until little is left.
std::size_t halvable(std::size_t cells) {
  const std::size_t step = std::max<std::size_t>(1, std::bit_floor(cells) / 16);
  return std::max(step, cells / step * step);
}

// 1 or -1 if the cell holds just one row, and otherwise 0.
Word sign_of_sole_row(std::span<const Word> cell) {
  if (cell[check] == check_of(cell[key])) return 1;
  return -cell[check] == check_of(-cell[key]) ? -Word{1} : 0;
}

}  // namespace

RowSketch::RowSketch(std::size_t cells, std::size_t most_bytes)
    : most_bytes_(std::min(most_bytes, 2 * cells * usual_cell_bytes)),
      cells_(halvable(std::min(cells, most_bytes / usual_cell_bytes) / choices)) {
  widen(first_of_identity);
}

void RowSketch::add(std::size_t table, const RowList& rows, int sign) {
  std::vector<Word> row;
  for (std::size_t place = 0; place < rows.size(); ++place) {
    const std::string_view identity = rows.identity(place);
    row.assign(first_of_identity + ((identity.size() + sizeof(Word) - 1) / sizeof(Word)), 0);
    row[key] = static_cast<Word>(rows.hash(place)) + scrambled(table, 0);
    row[check] = check_of(row[key]);
    row[label] = (table << half_word) | identity.size();
    std::memcpy(&row[first_of_identity], identity.data(), identity.size());
    if (row.size() > width_) widen(row.size());
    add_to_cells(row, static_cast<Word>(sign));
  }
}

std::optional<std::vector<IdentitySet>> RowSketch::differences(std::size_t tables) && {
  std::vector<IdentitySet> found(tables);
  std::vector<Word> row(width_);
  std::string identity;
  std::vector<std::size_t> hopeful;
  for (std::size_t start = 0; start < choices * cells_; ++start) {
    for (hopeful.assign(1, start); !hopeful.empty();) {
      const std::span<const Word> sums = cell(hopeful.back());
      hopeful.pop_back();
      const Word sign = sign_of_sole_row(sums);
      if (sign == 0) continue;
      std::ranges::transform(sums, row.begin(), [sign](Word sum) { return sum * sign; });
      const std::size_t table = row[label] >> half_word;
      const std::size_t length = static_cast<std::uint32_t>(row[label]);
      // Two rows of one hash, but not one identity, have left their difference in it.
      if (table >= tables || length > (width_ - first_of_identity) * sizeof(Word))
        return std::nullopt;
      identity.resize(length);
      std::memcpy(identity.data(), std::span(row).subspan(first_of_identity).data(), length);
      found[table].add_packed(identity);
      add_to_cells(row, -sign);
      for (std::size_t choice = 0; choice < choices; ++choice)
        hopeful.push_back(place_of(row[key], choice, cells_));
    }
  }
  if (std::ranges::any_of(words_, std::identity())) return std::nullopt;
  return found;
}

std::span<Word> RowSketch::cell(std::size_t place) {
  return std::span(words_).subspan(place * width_, width_);
}

void RowSketch::widen(std::size_t width) {
  std::size_t merged = 1;
  for (; cells_ % 2 == 0 && choices * cells_ * width * sizeof(Word) > most_bytes_; cells_ /= 2)
    merged *= 2;
  const std::size_t old_width = std::exchange(width_, width);
  const std::vector<Word> old = std::exchange(words_, std::vector<Word>(choices * cells_ * width));
  for (std::size_t at = 0; at < old.size(); ++at)
    cell(at / old_width / merged)[at % old_width] += old[at];
}

void RowSketch::add_to_cells(std::span<const Word> row, Word sign) {
  for (std::size_t choice = 0; choice < choices; ++choice) {
    for (const auto [sum, word] : std::views::zip(cell(place_of(row[key], choice, cells_)), row))
      sum += word * sign;
  }
}

}  // namespace ballast::move
