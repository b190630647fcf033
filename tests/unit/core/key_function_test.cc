#include "core/key_function.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace ballast {
namespace {

TEST(KeyFunction, HashesGiveTheirPublishedValues) {
  const auto of = [](KeyHash hash, std::string_view key) {
    return position_of({KeyType::text, hash}, key);
  };
  EXPECT_EQ(of(KeyHash::crc32, "123456789"), 0xCBF43926);
  EXPECT_EQ(of(KeyHash::murmur3, "foo"), -156908512);
  EXPECT_EQ(of(KeyHash::java, "hello"), 99162322);
  EXPECT_EQ(of(KeyHash::md5, "a"), 0x0CC175B9C0F1B6A8);
  EXPECT_EQ(of(KeyHash::sha1, "abc"), static_cast<Position>(0xA9993E364706816AU));
}

TEST(KeyFunction, ABucketIsNeverNegative) {
  EXPECT_EQ(position_of({.buckets = 10}, "-1"), 9);
  EXPECT_EQ(position_of({.buckets = 10}, "-9223372036854775808"), 2);
  EXPECT_EQ(position_of({.buckets = 8192, .shift = 10}, std::to_string((5 << 23) + (77 << 10) + 3)),
            77);
}

TEST(KeyFunction, KeysHaveOneSpelling) {
  EXPECT_EQ(canonical_key(KeyType::integer, " +007"), "7");
  EXPECT_EQ(canonical_key(KeyType::uuid, "{A0EEBC999C0B4EF8BB6D6BB9BD380A11}"),
            "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11");
  EXPECT_EQ(canonical_key(KeyType::timestamptz, "2024-03-01T00:30:00.250+05:30"),
            "2024-02-29 19:00:00.25+00");
  for (const char* const bad : {"2023-02-29", "01/02/2024", "2024-01-01 25:00", ""}) {
    EXPECT_THROW(std::ignore = canonical_key(KeyType::timestamp, bad), Error) << bad;
  }
}

TEST(KeyFunction, AMomentWithoutAZoneIsLeftToTheServer) {
  EXPECT_EQ(position_of({KeyType::timestamptz}, "1970-01-01 00:01Z"), 60);
  EXPECT_EQ(position_of({KeyType::timestamptz}, "1970-01-01 00:01"), std::nullopt);
}

TEST(KeyFunction, RangesAreCutToTheDomain) {
  EXPECT_EQ(parse_range({.buckets = 16}, "8.."), (Range{8, 15}));
  EXPECT_EQ(parse_range({KeyType::date}, "1970-01-02..1970-01-03"), (Range{86400, 172799}));
  EXPECT_THROW(std::ignore = parse_range({.buckets = 16}, "16..20"), Error);
  EXPECT_EQ(key_range_sql({.shift = 4}, "k", {1, 2}), "k >= 16 AND k < 48");
  EXPECT_EQ(key_range_sql({.buckets = 4}, "k", {1, 2}), std::nullopt);
}

TEST(KeyFunction, PartsThatDoNotFitAreRefused) {
  for (const KeyFunction& function : {KeyFunction{KeyType::text},
                                      {KeyType::date, KeyHash::crc32},
                                      {KeyType::text, KeyHash::java, 0, 32},
                                      {KeyType::text, KeyHash::md5, 0, 0, "length(key)"},
                                      {.buckets = -1}}) {
    EXPECT_THROW(validate(function), Error);
  }
}

}  // namespace
}  // namespace ballast
