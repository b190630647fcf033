#include "move/row_list.h"

#include <algorithm>
#include <charconv>

#include "move/identity_set.h"

namespace ballast::move {
namespace {

// COPY TO writes no other escapes than these, a backslash, and \N for NULL.
constexpr std::string_view escape_letters = "bfnrtv";
constexpr std::string_view escaped_controls = "\b\f\n\r\t\v";

}  // namespace

void RowList::add(std::int64_t hash, std::span<const std::string_view> identity) {
  const std::size_t start = packed_.size();
  IdentitySet::pack(identity, packed_);
  close_row(hash, start);
}

void RowList::add_line(std::string_view line) {
  const std::size_t tab = line.find('\t');
  std::int64_t hash = 0;
  std::from_chars(line.begin(), line.begin() + tab, hash);
  const std::size_t start = packed_.size();
  for (std::size_t at = tab + 1; at < line.size(); ++at) {
    if (line[at] != '\\') {
      packed_ += line[at] == '\t' || line[at] == '\n' ? '\0' : line[at];
    } else if (const char letter = line.at(++at); letter != 'N') {
      const std::size_t control = escape_letters.find(letter);
      packed_ += control == std::string_view::npos ? letter : escaped_controls[control];
    }
  }
  close_row(hash, start);
}

void RowList::close_row(std::int64_t hash, std::size_t start) {
  rows_.push_back({hash, static_cast<std::uint32_t>(start),
                   static_cast<std::uint32_t>(packed_.size() - start)});
}

void RowList::sort_by_hash() { std::ranges::sort(rows_, {}, &Row::hash); }

}  // namespace ballast::move
