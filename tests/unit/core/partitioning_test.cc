#include "core/partitioning.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace ballast {
namespace {

Map with_owners(const std::string& owners) {
  Map map;
  for (const char owner : owners) {
    const auto bucket = std::ssize(map.spans);
    map.spans.push_back({{bucket, bucket}, std::string(1, owner)});
  }
  return map;
}

std::size_t hash_partitions(const std::string& owners, std::int64_t wanted) {
  const KeyFunction function{KeyType::integer, KeyHash::postgres, std::ssize(owners)};
  return by_map("t", "k", false, function, with_owners(owners), wanted).bounds.size();
}

TEST(Partitioning, FollowsAHashedMapWithAsFewPartitionsAsItTakes) {
  EXPECT_EQ(hash_partitions("abababababab", 0), 2);
  EXPECT_EQ(hash_partitions("abcabcabcabc", 0), 3);
  EXPECT_EQ(hash_partitions("aaaaaabbbbbb", 0), 12);
  EXPECT_EQ(hash_partitions("abababababab", 6), 6);
  EXPECT_THROW(hash_partitions("abababababab", 3), Error);
  EXPECT_THROW(hash_partitions("abababababab", 8), Error);
}

TEST(Partitioning, CutsRangesAtTheLeastKeyOfEach) {
  const auto cut_at = [](const KeyFunction& function, Position position) {
    const Map map{1, {{{min_position, position - 1}, "a"}, {{position, max_position}, "b"}}};
    return by_map("t", "k", false, function, map, 0).bounds.back();
  };
  EXPECT_EQ(cut_at({.shift = 4}, -2), "FOR VALUES FROM ('-32') TO (MAXVALUE)");
  EXPECT_EQ(cut_at({KeyType::date}, 86'400), "FOR VALUES FROM ('1970-01-02') TO (MAXVALUE)");
  EXPECT_EQ(cut_at({KeyType::date}, 86'401), "FOR VALUES FROM ('1970-01-03') TO (MAXVALUE)");
  EXPECT_THROW(cut_at({KeyType::integer, KeyHash::crc32}, 5), Error);
}

TEST(Partitioning, ShortensLongNamesBetweenCharacters) {
  const std::string stem(59, 'x');
  EXPECT_EQ(by_hash(stem + "éé", "k", 2).names.back(), stem + "_p1");
}

TEST(Partitioning, FindsARemainderInEveryShortRange) {
  for (Position first = 0; first < 12; ++first) {
    for (Position last = first; last < 12; ++last) {
      for (int remainder = 0; remainder < 5; ++remainder) {
        bool expected = false;
        for (Position position = first; position <= last; ++position)
          expected = expected || position % 5 == remainder;
        EXPECT_EQ(holds_remainder(RangeSet(Range{first, last}), 5, remainder), expected);
      }
    }
  }
}

}  // namespace
}  // namespace ballast
