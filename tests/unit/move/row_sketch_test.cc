#include "move/row_sketch.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>

#include "core/sql_text.h"

namespace ballast::move {
namespace {

constexpr std::size_t plenty = 1 << 30;
using Rows = std::map<std::string, int>;  // A value for each identity.

RowList listed(const Rows& rows) {
  RowList list;
  for (const auto& [identity, value] : rows) {
    const auto hash = std::hash<std::string>()(identity + " " + std::to_string(value));
    list.add(static_cast<std::int64_t>(hash), std::vector<std::string_view>{identity});
  }
  return list;
}

Rows numbered(int count, const std::string& prefix = "") {
  Rows rows;
  for (int number = 0; number < count; ++number) rows[prefix + std::to_string(number)] = 0;
  return rows;
}

std::set<std::string> identities(IdentitySet rows) {
  std::set<std::string> found;
  rows.settle();
  rows.each_batch([&](const Batch& batch) { found.insert_range(sql::parse_array(batch.front())); });
  return found;
}

std::vector<IdentitySet> differences(RowSketch sketch, std::size_t tables = 1) {
  return std::move(sketch).differences(tables).value_or({});
}

TEST(RowSketch, FindsJustTheRowsThatDifferAmongManyEqualOnes) {
  const RowList shared = listed(numbered(20'000, "shared"));
  EXPECT_TRUE(rc::check([&] {
    const auto any_rows = rc::gen::container<Rows>(
        rc::gen::container<std::string>(rc::gen::elementOf(std::string("a\"\\ "))),
        rc::gen::inRange(0, 2));
    Rows source = *any_rows;
    Rows target = *any_rows;
    std::set<std::string> expected;
    for (const auto& [one, other] : {std::pair(&source, &target), std::pair(&target, &source)}) {
      for (const auto& [identity, value] : *one) {
        if (!other->contains(identity) || other->at(identity) != value) expected.insert(identity);
      }
    }
    RowSketch sketch(9000, plenty);
    sketch.add(0, shared, 1);
    sketch.add(0, listed(target), -1);
    sketch.add(0, listed(source), 1);
    sketch.add(0, shared, -1);
    RC_ASSERT(identities(differences(std::move(sketch)).at(0)) == expected);
  }));
}

TEST(RowSketch, TellsEqualRowsOfTwoTablesApart) {
  RowSketch sketch(9000, plenty);
  sketch.add(0, listed({{"a", 1}}), 1);
  sketch.add(2, listed({{"a", 1}, {"", 1}}), -1);
  const std::vector<IdentitySet> found = differences(std::move(sketch), 3);
  EXPECT_EQ(identities(found.at(0)), std::set<std::string>{"a"});
  EXPECT_TRUE(found.at(1).empty());
  EXPECT_EQ(identities(found.at(2)), (std::set<std::string>{"", "a"}));
}

TEST(RowSketch, HoldsThreeRowsInFourCellsAndGivesUpOnMore) {
  for (const int rows : {36'000, 48'000}) {
    RowSketch sketch(49'152, plenty);
    sketch.add(0, listed(numbered(rows)), 1);
    const std::vector<IdentitySet> found = differences(std::move(sketch));
    EXPECT_EQ(found.empty() ? 0 : identities(found.front()).size(), rows == 36'000 ? rows : 0);
  }
}

TEST(RowSketch, KeepsItsRowsAndItsBudgetWhenALongIdentityComes) {
  constexpr std::size_t budget = 1 << 20;
  RowSketch sketch(1'000'000, budget);
  sketch.add(0, listed(numbered(300)), 1);
  sketch.add(0, listed({{std::string(900, 'x'), 0}}), -1);
  EXPECT_LE(sketch.bytes(), budget);
  EXPECT_EQ(identities(differences(std::move(sketch)).at(0)).size(), 301);
}

TEST(RowSketch, GivesUpOnARowThatOneSideHasTwice) {
  RowSketch sketch(9000, plenty);
  for (int turn = 0; turn < 2; ++turn) sketch.add(0, listed({{"a", 1}}), 1);
  EXPECT_TRUE(differences(std::move(sketch)).empty());
}

TEST(RowSketch, GivesUpWhereOneHashHasTwoIdentities) {
  RowSketch sketch(9000, plenty);
  for (const int sign : {1, -1}) {
    RowList list;
    list.add(7, std::vector<std::string_view>{sign > 0 ? "1.0" : "1.00"});
    sketch.add(0, list, sign);
  }
  EXPECT_TRUE(differences(std::move(sketch)).empty());
}

}  // namespace
}  // namespace ballast::move
