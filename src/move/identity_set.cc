#include "move/identity_set.h"

#include <algorithm>
#include <cstring>

#include "core/sql_text.h"

namespace ballast::move {
namespace {

constexpr std::size_t batch_rows = 20000;

}  // namespace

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
  std::sort(starts_.begin(), starts_.end(), [this](std::uint32_t left, std::uint32_t right) {
    return row_at(left) < row_at(right);
  });
  const auto same = [this](std::uint32_t left, std::uint32_t right) {
    return row_at(left) == row_at(right);
  };
  starts_.erase(std::unique(starts_.begin(), starts_.end(), same), starts_.end());
  return starts_.size();
}

std::size_t IdentitySet::batch_count() const {
  return (starts_.size() + batch_rows - 1) / batch_rows;
}

Batch IdentitySet::batch(std::size_t index) const {
  Batch arrays;
  const std::size_t end = std::min(starts_.size(), (index + 1) * batch_rows);
  for (std::size_t row = index * batch_rows; row < end; ++row) {
    std::string_view rest = row_at(starts_[row]);
    for (std::size_t column = 0; !rest.empty(); ++column) {
      if (column == arrays.size()) arrays.emplace_back("{");
      const std::size_t length = rest.find('\0');
      sql::append_array_element(arrays[column], rest.substr(0, length));
      rest.remove_prefix(length + 1);
    }
  }
  for (std::string& array : arrays) array += '}';
  return arrays;
}

}  // namespace ballast::move
