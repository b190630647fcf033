#include <gtest/gtest.h>

#include "core/text.h"
#include "proxy/read_cache.h"
#include "proxy/sql/command.h"
#include "shop.h"

namespace ballast::proxy {
namespace {

// The statement's keys, or how else it is placed.
std::string placing(const std::string& text) {
  std::string shape;
  const Sql sql(text, &shape);
  const Command command = analyze(shape, shop_schema()).commands.at(0);
  if (command.reach == Command::Reach::anywhere) return "anywhere";
  if (command.reach != Command::Reach::keyed) return command.scatter ? "scatter" : "hint";
  std::vector<std::string> keys;
  keys.reserve(command.keys.size());
  for (const Value& key : command.keys) {
    keys.push_back(key.parameter != 0 ? "$" + std::to_string(key.parameter)
                                      : (key.negated ? "-" : "") + sql.value(key.token).value());
  }
  return join(keys, " ");
}

// The same where t and u are sharded by (k, id), and w is a whole table.
std::string placing_by_two(const std::string& text) {
  Schema schema = shop_schema();
  schema.key_types.push_back(KeyType::integer);
  for (const char* name : {"t", "u"}) schema.relations.find(name)->second.key_columns = {"k", "id"};
  schema.relations.emplace(
      "w", Relation{.schema = "public", .kind = Relation::Kind::sharded, .stand_in = "w"});
  std::string shape;
  const Sql sql(text, &shape);
  const Command command = analyze(shape, schema).commands.at(0);
  if (command.reach != Command::Reach::keyed) return command.scatter ? "scatter" : "hint";
  std::vector<std::string> keys = command.stand_ins;
  for (const Value& key : command.keys) {
    keys.push_back(std::string(sql.at(key.parts.at(0).token)) + "/" +
                   std::string(sql.at(key.parts.at(1).token)));
  }
  return join(keys, " ");
}

TEST(Analyze, NeedsEveryColumnOfACompositeKey) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"SELECT FROM t WHERE id = 2 AND v = 9 AND k = 1", "1/2"},
      {"SELECT FROM t WHERE k IN (1, 2) AND (id = 3 OR id = 4)", "1/3 1/4 2/3 2/4"},
      {"DELETE FROM t WHERE (id, k) IN ((1, 2), (3, 4))", "2/1 4/3"},
      {"DELETE FROM t WHERE k = 1 AND id = 2 OR k = 3 AND id = 4", "1/2 3/4"},
      {"INSERT INTO u VALUES (1, 2), (3, 4)", "2/1 4/3"},
      {"SELECT FROM t JOIN u USING (id, k) WHERE t.k = 1 AND t.id = 2", "1/2"},
      {"INSERT INTO u SELECT id, k FROM t WHERE k = 1 AND id = 2", "1/2"},
      {"SELECT FROM w, t WHERE t.k = 1 AND t.id = 2", "w 1/2"},
      {"SELECT k, id, count(*) FROM t GROUP BY id, k", "scatter"},
      {"SELECT FROM t WHERE k = 1", "scatter"},
      {"SELECT FROM t WHERE k = 1 OR id = 2", "scatter"},
      {"DELETE FROM t WHERE k = 1 AND id = 2 OR k = 3", "hint"},
      {"INSERT INTO t (k, v) VALUES (1, 2)", "hint"},
      {"SELECT FROM t JOIN u USING (k) WHERE t.k = 1 AND t.id = 2", "hint"},
      {"SELECT FROM t, u WHERE u.k = t.id AND u.id = t.k AND t.k = 1 AND t.id = 2", "hint"},
      {"SELECT FROM t LEFT JOIN r ON t.id = 2 WHERE t.k = 1", "scatter"},
      {"SELECT k, count(*) FROM t GROUP BY k", "hint"},
      {"SELECT FROM w, t", "hint"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(placing_by_two(text), expected) << text;
}

TEST(Analyze, FindsKeys) {
  EXPECT_EQ(placing("select * from T where K=-5 and id=2"), "-5");
  EXPECT_EQ(placing("UPDATE t SET k = 2 FROM u WHERE u.k = t.k AND u.k = $3::int"), "2 $3");
  EXPECT_EQ(placing("INSERT INTO u VALUES (1, 2), (3, '4')"), "2 4");
  EXPECT_EQ(placing("INSERT INTO u (k) SELECT k FROM t WHERE k = 6"), "6");
  EXPECT_EQ(placing("DELETE FROM t USING u WHERE t.k = 1 AND u.k IN (2, 3)"), "1 2 3");
  EXPECT_EQ(placing("SELECT FROM t, LATERAL (SELECT FROM u WHERE u.k = t.k) x WHERE t.k = 1"), "1");
  EXPECT_EQ(placing("SELECT FROM t RIGHT JOIN u ON t.k = u.k WHERE u.k = 1"), "1");
  EXPECT_EQ(placing("WITH t AS (SELECT 1 k) SELECT FROM t WHERE k = 1"), "anywhere");
}

TEST(Analyze, TakesNoKeyFromAConditionThatDoesNotBoundTheRows) {
  for (const char* condition :
       {"k <> 1", "k NOT IN (1)", "k = ALL ('{}')", "k = 1 + 1", "k = - - 1", "k = 1 OR true",
        "k = '1'::text::int", "k = 1.5::float8", "(k = 1) IS FALSE", "k::text = '1'",
        "k OPERATOR(mine.=) 1", "k = id", "\"K\" = 1", "ROW(t.*, k) = ROW(1, 2, 3, 4)",
        "EXISTS (SELECT FROM r WHERE k = 1)", "NOT EXISTS (SELECT WHERE t.k = 1)"}) {
    EXPECT_EQ(placing(std::string("SELECT v FROM t WHERE ") + condition), "scatter") << condition;
  }
  for (const char* text :
       {"SELECT FROM t LEFT JOIN u ON t.k = 1 AND u.k = 1",
        "SELECT 1 FROM t LEFT JOIN u ON u.id = t.id WHERE t.k = 1",
        "SELECT 1 FROM t FULL JOIN u USING (k) WHERE k = 1",
        "SELECT (SELECT 1 FROM u, r t WHERE u.k = t.k) FROM t WHERE k = 1",
        "SELECT (SELECT 1 FROM r t, LATERAL (SELECT FROM u WHERE u.k = t.k) x) FROM t WHERE k = 1",
        "WITH t AS (SELECT * FROM t) SELECT 1 FROM t WHERE k = 1",
        "SELECT 1 FROM t WHERE k = 1 UNION SELECT 1 FROM t", "INSERT INTO u SELECT r.*, 1 FROM r",
        "INSERT INTO u VALUES (1)", "INSERT INTO u DEFAULT VALUES",
        "SELECT 1 FROM other.t WHERE k = 1"}) {
    EXPECT_EQ(placing(text), "hint") << text;
  }
}

TEST(Lexer, TextsThatDifferOnlyInLiteralsAndCommentsShareAShape) {
  std::string first;
  std::string second;
  const Sql one("SELECT 'a''b', 12 /* shard: x */ FROM t1", &first);
  const Sql other("SELECT $q$'$q$, 3456 -- /* shard: y */\nFROM t1", &second);
  EXPECT_EQ(first, second);
  EXPECT_EQ(one.value(1), "a'b");
  EXPECT_EQ(other.value(1), "'");
  EXPECT_EQ(one.hints().at(0).value, "x");
  EXPECT_TRUE(other.hints().empty());
  EXPECT_TRUE(Sql("SELECT '/* shard: a */' /* the shard: a */").hints().empty());
}

TEST(ReadCache, AnAnswerLastsUntilItIsOldOrItsKeyIsWrittenOrTheMapChanges) {
  const auto writes = std::make_unique<WriteClock>();
  ReadCache cache(*writes, Seconds(1));
  const auto misses = [&](int milliseconds, std::int64_t version) {
    return cache.find("q", "7", version, Clock::time_point(std::chrono::milliseconds(milliseconds)))
        .must_fill;
  };
  EXPECT_TRUE(misses(0, 1));
  EXPECT_FALSE(misses(999, 1));
  EXPECT_TRUE(misses(1000, 1));
  writes->note("8");
  EXPECT_FALSE(misses(1000, 1));
  writes->note("7");
  EXPECT_TRUE(misses(1000, 1));
  writes->note_all();
  EXPECT_TRUE(misses(1000, 1));
  EXPECT_TRUE(misses(1000, 2));
}

}  // namespace
}  // namespace ballast::proxy
