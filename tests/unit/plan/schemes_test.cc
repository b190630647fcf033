#include "plan/schemes.h"

#include <gtest/gtest.h>

#include "core/error.h"
#include "plan/reshape.h"
#include "plan/stats_file.h"

namespace ballast::plan {
namespace {

std::vector<Shard> shards(int count) {
  std::vector<Shard> all;
  all.reserve(count);
  for (int index = 0; index < count; ++index) all.push_back({std::to_string(index)});
  return all;
}

TEST(Schemes, EachTilesTheDomain) {
  for (const char* const name : {"modulo", "even", "ring", "jump", "dynamic", "proportional"}) {
    EXPECT_NO_THROW(validate(first_spans(name, shards(3), {.buckets = 12}), {0, 11})) << name;
  }
  for (const char* const name : {"even", "ring", "proportional"}) {
    EXPECT_NO_THROW(validate(first_spans(name, shards(7), {}), Range{})) << name;
  }
  EXPECT_THROW(std::ignore = first_spans("modulo", shards(3), {.buckets = 1024}), Error);
  EXPECT_THROW(std::ignore = first_spans("jump", shards(3), {}), Error);
}

TEST(Schemes, ANewShardOnlyTakesUnderRingAndJump) {
  for (const char* const name : {"ring", "jump"}) {
    const Map before{.spans = first_spans(name, shards(4), {.buckets = 50'000})};
    const Map after{.spans = first_spans(name, shards(5), {.buckets = 50'000})};
    int taken = 0;
    for (Position at = 0; at < 50'000; ++at) {
      if (span_at(before, at).shard == span_at(after, at).shard) continue;
      ASSERT_EQ(span_at(after, at).shard, "4") << name;
      ++taken;
    }
    EXPECT_NEAR(taken, 10'000, 1500) << name;
  }
}

TEST(Schemes, ReshapingSettlesAtOnce) {
  std::vector<RangeStats> measured;
  measured.reserve(100);
  for (Position at = 0; at < 100; ++at)
    measured.push_back({{at, at}, "", {at == 7 ? 500.0 : 10.0}});
  const std::vector<Span> spans{{{0, 89}, "a"}, {{90, 90}, "b"}, {{91, 91}, "b"}, {{92, 99}, "b"}};
  for (const char* const name : {"dynamic", "proportional"}) {
    const Settings settings{
        {{"placement", name}, {"split_size", "200"}, {"partitions_per_shard", "2"}}};
    const std::vector<Span> once = reshape(spans, measured, settings);
    EXPECT_NO_THROW(validate(once, {0, 99}));
    EXPECT_EQ(span_at({.spans = once}, 90).range, (Range{90, 91}));
    EXPECT_EQ(span_at({.spans = once}, 7).range.last == 7, name[0] == 'd');
    EXPECT_EQ(reshape(once, measured, settings), once);
  }
}

TEST(StatsFile, ReadsAsPeopleSaveIt) {
  for (const char* const text : {
           "vnode_id,shard_id,bytes_used,writes_per_s\n2,b,7,\n1,a,1234567,0.5",
           "\xEF\xBB\xBFSizes, \"May\r\n\r\nShard ID;VNODE_ID;Writes per s;Bytes used;\r\n"
           "a;1;0,5;1.234.567;\r\n;;;;\r\nb;2;0;7;\r\n",
           " vnode_id | shard_id | bytes_used | writes_per_s \n---+---+---+---\n"
           "  1 | a | 1234567 | 0.500\n  2 | b | 7 bytes | 0\n(2 rows)\n",
           "vnode_id\tshard_id\tbytes_used\twrites_per_s\r1.0\ta\t\"1,234,567\"\t5E-1\r2\tb\t7\t0\r"
           "Total\t\t1234574\t0.5\r",
       }) {
    const Snapshot snapshot = read_stats_file(text, "s.csv");
    ASSERT_EQ(snapshot.pieces.size(), 2) << text;
    EXPECT_EQ(snapshot.pieces[0].range, (Range{1, 1}));
    EXPECT_EQ(snapshot.pieces[0].load, (Load{1234567, 0, 0.5})) << text;
    EXPECT_EQ(snapshot.members[snapshot.pieces[1].shard].name, "b");
  }
}

TEST(StatsFile, NamesTheLineAndTheCause) {
  const std::string header = "vnode_id;shard_id;bytes_used;writes_per_s\n";
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"vnode_id,shard_id\n1,a", "has no column bytes_used"},
           {header, "has no rows"},
           {header + "1;a;5;0\n1;b;5;0", "line 3: vnode_id 1 is also on line 2"},
           {header + "1;a;-5;0", "line 2: invalid bytes_used"},
           {header + "1;a;;0", "line 2: invalid bytes_used"},
           {header + "1;;5;0", "shard_id is empty"},
           {header + "1;a;5;1.234", "could be 1.234 or 1234"},
           {header + "1;a;5;0;9", "5 cells under 4 headers"},
           {header + "1;\"a;5;0\n2;a;5;0", "line 2: a quote is never closed"}}) {
    try {
      std::ignore = read_stats_file(text, "s.csv");
      ADD_FAILURE() << text;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(message), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace ballast::plan
