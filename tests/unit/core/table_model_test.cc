#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>

#include "core/composite_key.h"
#include "core/error.h"
#include "core/fleet_json.h"
#include "core/whole_tables.h"

namespace ballast {
namespace {

KeyFunction composite() {
  return {KeyType::text, KeyHash::crc32, 16, 0, "", {KeyType::text, KeyType::integer}};
}

RC_GTEST_PROP(CompositeKey, ReadsBackItsValues, ()) {
  const auto awkward =
      rc::gen::container<std::string>(rc::gen::elementOf(std::string("a\"\\(), \n'")));
  KeyValues values(2);
  for (auto& value : values) {
    if (*rc::gen::inRange(0, 5) > 0) value = *awkward;
  }
  RC_ASSERT(composite_values(composite_key({KeyType::text, KeyType::text}, values)) == values);
}

TEST(CompositeKey, HasOneSpelling) {
  EXPECT_EQ(canonical_key(composite(), R"( ("eu", 042) )"), "(eu,42)");
  EXPECT_EQ(canonical_key(composite(), R"((new york,))"), R"(("new york",))");
  for (const char* wrong :
       {"", "eu,42", "(eu)", "(eu,42", "(eu,42)x", "(eu,x)", "(eu,1,2)", "(a\\"}) {
    EXPECT_THROW(std::ignore = canonical_key(composite(), wrong), Error) << wrong;
  }
}

TEST(WholeTables, PatternsNameATableForEachBucket) {
  const KeyFunction function{.buckets = 64};
  EXPECT_EQ(expand_pattern("shard{bucket:04}.users", function)[42].display(), "shard0042.users");
  EXPECT_EQ(expand_pattern("s{bucket+1:03}.u_{bucket}", function)[42].display(), "s043.u_42");
  EXPECT_EQ(expand_pattern("users_{bucket}", function).back(), (TableName{"public", "users_63"}));
  for (const char* wrong : {"u_{bucket", "u_{buckets}", "u_{bucket:4}", "u_{bucket:0999}"}) {
    EXPECT_THROW(std::ignore = expand_pattern(wrong, function), Error) << wrong;
  }
  EXPECT_THROW(std::ignore = expand_pattern("users_{bucket}", {}), Error);
}

TEST(WholeTables, EveryBucketGetsACanonicalKey) {
  for (const KeyFunction& function :
       {KeyFunction{KeyType::integer, KeyHash::none, 8192, 10},
        KeyFunction{KeyType::integer, KeyHash::java, 100, 20},
        KeyFunction{KeyType::uuid, KeyHash::postgres, 480}, composite()}) {
    const auto keys = find_stand_ins(function, [&](const std::vector<std::string>& asked) {
      std::vector<std::optional<Position>> positions;
      positions.reserve(asked.size());
      for (const std::string& key : asked) positions.push_back(position_of(function, key));
      return positions;
    });
    for (Position bucket = 0; bucket < function.buckets; ++bucket) {
      ASSERT_EQ(position_of(function, keys.at(bucket)), bucket);
      ASSERT_EQ(canonical_key(function, keys[bucket]), keys[bucket]);
    }
  }
}

TEST(FleetJson, ReadsBackTheSame) {
  const Fleet fleet{"0123abcd",
                    composite(),
                    {{"a", "dbname=a", 2, 7, 1, true}},
                    {{{"public", "t"}, {"r", "k"}}, {{"s3", "u"}, {}, 3, "(1,1)", "s{bucket}.u"}},
                    {{"public", "r"}}};
  const auto again = nlohmann::json::parse(nlohmann::json(fleet).dump()).get<Fleet>();
  EXPECT_EQ(again.key, fleet.key);
  EXPECT_EQ(again.tables, fleet.tables);
  EXPECT_EQ(again.reference, fleet.reference);
  EXPECT_EQ(again.shard("a").capacity_bytes, 7);
}

}  // namespace
}  // namespace ballast
