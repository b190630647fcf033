#include <gtest/gtest.h>

#include <tuple>

#include "core/error.h"
#include "core/snapshot.h"
#include "core/sql_text.h"
#include "core/stage.h"
#include "core/units.h"

namespace ballast {
namespace {

TEST(Snapshot, SeesWhatHadCommittedAcrossTheWrapOfIds) {
  // xmax is id 5 of epoch 2; the last id of epoch 1, and id 3, were running.
  const Snapshot snapshot("8589934590:8589934597:8589934591,8589934595");
  EXPECT_TRUE(snapshot.sees(4294967294U));
  EXPECT_FALSE(snapshot.sees(4294967295U));
  EXPECT_FALSE(snapshot.sees(3));
  EXPECT_TRUE(snapshot.sees(4));
  EXPECT_FALSE(snapshot.sees(5));
  EXPECT_FALSE(snapshot.sees(900));
}

TEST(SqlText, KeepsUsersTextAsText) {
  EXPECT_EQ(sql::identifier(R"(a"; DROP)"), R"("a""; DROP")");
  EXPECT_EQ(sql::literal(R"(it's \)"), R"(E'it''s \\')");
  const std::vector<std::string> awkward{"", "NULL", "a,b", R"("\{})", " "};
  EXPECT_EQ(sql::parse_array(sql::array(awkward)), awkward);
  EXPECT_THROW(std::ignore = sql::literal(std::string("a\0b", 3)), Error);
}

TEST(Units, ReadWhatPeopleType) {
  EXPECT_EQ(parse_bytes("1.5 kb"), 1536);
  EXPECT_EQ(parse_duration("24h"), Seconds(86400));
  EXPECT_EQ(parse_rate("20000rows/s"), (Rate{Rate::Unit::rows, 20000}));
  EXPECT_EQ(parse_rate("2MB"), (Rate{Rate::Unit::bytes, 2 << 20}));
  for (const char* rate : {"20000", "0rows", "-1MB", "fast"})
    EXPECT_THROW(std::ignore = parse_rate(rate), Error) << rate;
  EXPECT_THROW(std::ignore = parse_duration("24"), Error);
}

TEST(Stage, NothingLeadsBackFromAPublishedMap) {
  for (int from = 0; from <= static_cast<int>(Stage::aborted); ++from) {
    for (int to = 0; to <= static_cast<int>(Stage::aborted); ++to) {
      const auto [before, after] = std::pair(static_cast<Stage>(from), static_cast<Stage>(to));
      if (!may_follow(before, after)) continue;
      EXPECT_EQ(published(after),
                published(before) || (before == Stage::switching && after == Stage::switched));
      EXPECT_NE(before, Stage::aborted);
    }
  }
}

}  // namespace
}  // namespace ballast
