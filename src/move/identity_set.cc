#include "move/identity_set.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

#include "core/sql_text.h"

namespace ballast::move {

void IdentitySet::pack(std::span<const std::string_view> values, std::string& into) {
  for (const std::string_view value : values) {
    into += value;
    into += '\0';
  }
}

void IdentitySet::add(std::span<const std::string_view> values) {
  std::string row;
  pack(values, row);
  add_packed(row);
}

void IdentitySet::add(const std::vector<std::string>& values) {
  add(std::vector<std::string_view>(std::from_range, values));
}

void IdentitySet::add(const IdentitySet& other) {
  for (const std::uint32_t start : other.starts_) add_packed(other.row_at(start));
}

void IdentitySet::add_packed(std::string_view row) {
  const auto length = static_cast<std::uint32_t>(row.size());
  starts_.push_back(packed_.size());
  packed_.resize(packed_.size() + sizeof length);
  std::memcpy(&packed_[starts_.back()], &length, sizeof length);
  packed_ += row;
}

std::string_view IdentitySet::row_at(std::uint32_t start) const {
  std::uint32_t length = 0;
  std::memcpy(&length, &packed_[start], sizeof length);
  return {&packed_[start + sizeof length], length};
}

std::size_t IdentitySet::settle() {
  const auto row = [this](std::uint32_t start) { return row_at(start); };
  const auto fresh = starts_.begin() + static_cast<std::ptrdiff_t>(settled_);
  // Of equal rows the first added stays, which is what a mark relies on.
  std::ranges::stable_sort(fresh, starts_.end(), {}, row);
  std::ranges::inplace_merge(starts_, fresh, {}, row);
  starts_.erase(std::ranges::unique(starts_, {}, row).begin(), starts_.end());
  return settled_ = starts_.size();
}

bool IdentitySet::fits_one_batch() const { return starts_.size() <= batch_rows; }

std::vector<IdentitySet> IdentitySet::split(std::size_t most_rows) const {
  std::vector<IdentitySet> parts;
  for (const auto some : starts_ | std::views::chunk(most_rows)) {
    IdentitySet& part = parts.emplace_back();
    for (const std::uint32_t start : some) part.add_packed(row_at(start));
  }
  return parts;
}

void IdentitySet::each_batch(const std::function<void(const Batch&)>& visit, std::size_t since,
                             std::size_t most_rows) const {
  Batch arrays;
  const auto hand_over = [&] {
    for (std::string& array : arrays) array += '}';
    if (!arrays.empty()) visit(std::exchange(arrays, {}));
  };
  std::size_t rows = 0;
  for (const std::uint32_t start : starts_) {
    if (start < since) continue;
    std::string_view rest = row_at(start);
    for (std::size_t column = 0; !rest.empty(); ++column) {
      if (column == arrays.size()) arrays.emplace_back("{");
      const std::size_t length = rest.find('\0');
      sql::append_array_element(arrays[column], rest.substr(0, length));
      rest.remove_prefix(length + 1);
    }
    if (++rows % most_rows == 0) hand_over();
  }
  hand_over();
}

std::size_t Changes::bytes() const {
  std::size_t total = 0;
  for (const IdentitySet& table : rows) total += table.bytes();
  return total;
}

}  // namespace ballast::move
