#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ballast::move {

// Some rows of one table, as the text form of one array for each identity column.
using Batch = std::vector<std::string>;

// Identities of rows of one table, packed tightly. Adding one twice is harmless.
class IdentitySet {
 public:
  static constexpr std::size_t batch_rows = 20000;

  void add(std::span<const std::string_view> values);
  void add(const std::vector<std::string>& values);
  void add(const IdentitySet& other);
  // Takes a row as pack() wrote it.
  void add_packed(std::string_view row);
  static void pack(std::span<const std::string_view> values, std::string& into);

  [[nodiscard]] bool empty() const { return starts_.empty(); }
  [[nodiscard]] std::size_t bytes() const { return packed_.size() + starts_.size() * 4; }

  // Sorts, drops repeats, and gives the number of rows.
  std::size_t settle();
  // Marks what has been added so far.
  [[nodiscard]] std::size_t mark() const { return packed_.size(); }
  // After settle(): the rows in batches of a size that suits one statement. With a mark, only those
  // that were first added after it.
  void each_batch(const std::function<void(const Batch&)>& visit, std::size_t since = 0,
                  std::size_t most_rows = batch_rows) const;
  [[nodiscard]] bool fits_one_batch() const;
  // After settle(): the rows in order, so many to a set.
  [[nodiscard]] std::vector<IdentitySet> split(std::size_t most_rows) const;

 private:
  [[nodiscard]] std::string_view row_at(std::uint32_t start) const;

  std::string packed_;  // Each row is its length, then each value and a zero byte.
  std::vector<std::uint32_t> starts_;
  std::size_t settled_ = 0;  // So many of them are in order.
};

// What capture has found and the target does not have yet, by table.
struct Changes {
  std::vector<IdentitySet> rows;
  std::set<std::size_t> lost;  // Tables with changes whose rows are not known.

  [[nodiscard]] std::size_t bytes() const;
};

}  // namespace ballast::move
