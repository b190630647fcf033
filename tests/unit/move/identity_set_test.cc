#include "move/identity_set.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "core/sql_text.h"

namespace ballast::move {
namespace {

void add_number(IdentitySet& rows, int number) {
  const std::string text = std::to_string(number);
  rows.add(std::vector<std::string_view>{text});
}

std::multiset<int> numbers_since(const IdentitySet& rows, std::size_t mark) {
  std::multiset<int> numbers;
  rows.each_batch(
      [&numbers](const Batch& batch) {
        for (const std::string& text : sql::parse_array(batch.front()))
          numbers.insert(std::stoi(text));
      },
      mark);
  return numbers;
}

TEST(IdentitySet, GivesEachRowOnceAcrossMarks) {
  EXPECT_TRUE(rc::check([](const std::vector<std::vector<std::uint8_t>>& parts) {
    IdentitySet rows;
    std::set<int> seen;
    for (const auto& part : parts) {
      const std::size_t mark = rows.mark();
      std::multiset<int> fresh;
      for (const int number : part) {
        add_number(rows, number);
        if (seen.insert(number).second) fresh.insert(number);
      }
      RC_ASSERT(rows.settle() == seen.size());
      RC_ASSERT(numbers_since(rows, mark) == fresh);
    }
    RC_ASSERT(numbers_since(rows, 0) == std::multiset(seen.begin(), seen.end()));
  }));
}

TEST(IdentitySet, CutsManyRowsIntoBatches) {
  IdentitySet rows;
  for (int number = 0; number < 40000; ++number) add_number(rows, number);
  rows.settle();
  int batches = 0;
  rows.each_batch([&batches](const Batch&) { ++batches; });
  EXPECT_EQ(batches, 2);
  EXPECT_FALSE(rows.fits_one_batch());
  EXPECT_EQ(numbers_since(rows, 0).size(), 40000U);
}

}  // namespace
}  // namespace ballast::move
