#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <random>

#include "proxy/wire/message.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size);

namespace ballast::proxy {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

std::vector<std::string> seeds() {
  std::vector<std::string> all{
      // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): long statements span lines.
      "SELECT a.k , count ( * ) FROM ONLY public . t AS a LEFT JOIN u USING ( k ) WHERE a.k IN ( - "
      "1 , $1 ) GROUP BY a.k ORDER BY 2 DESC NULLS LAST LIMIT 5 OFFSET $2",
      "SELECT avg ( id ) FILTER ( WHERE v = E'\\'' ) + 1 , max ( $x$ $x$ ) FROM t /* sharding_key: "
      "'1' */ -- x",
      "WITH c AS ( TABLE t ) UPDATE u SET k = 1 FROM c WHERE ( u.k , id ) = ( 1 , 2 ) OR u.k = ANY "
      "( '{1,\"2\"}' ) RETURNING *",
      "BEGIN ; SET SHARDING KEY TO '1' ; INSERT INTO t VALUES ( 1.5e+3 , DEFAULT ) ON CONFLICT ( k "
      ") DO NOTHING ; DELETE FROM t ; END",
      "COPY t ( v , k ) FROM STDIN ( FORMAT csv , HEADER 1 , NULL '' ) ; SELECT set_config ( 'a.b' "
      ", $1 , false )",
      "1\t\\x41\\101\\\n\n2\t\\N\r\n\\.\n",
      "a,b\r\n\"1,\n\"\"\",\"\\\"2\"\n",
      "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0\0\2\377\377\377\377\0\0\0\1x\377\377"s,
      "\0\0\0\1\0\0\0\0\0\0\0\24\0\0\0\1\0\0\0\1\0\0\0\10\0\0\0\0\0\0\0\1"s,
      "{1, \"a\\\"b\",NULL}",
      "n,,n=,r=c\nc=biws,r=cn,p=" + std::string(43, 'A') + "=",
      "-c a.b=c\\ d --work-mem=1",
      "\"user\"\"\" \"md5" + std::string(32, 'a') + "\"\n;x\n\"b\" \"\""};
  std::string& messages = all.emplace_back();
  Compose(messages, 'P')
      .text("s")
      .text("DELETE FROM t WHERE k = $1 OR k = ANY ($2)")
      .int16(1)
      .int32(23);
  {
    Compose bind(messages, 'B');
    Binding{{{std::string_view("\0\0\0\1", 4), true}, {"{2}"}}}.write(bind.text("").text("s"));
  }
  Compose(messages, 'D').text("P");
  Compose(messages, 'E').text("").int32(0);
  Compose(messages, 'C').text("Ss");
  Compose(messages, 'Q').text("SET ballast.key = 5; SELECT count(*) FROM u");
  return all;
}

// A short run without coverage feedback. The target aborts if a parser breaks its promise.
TEST(Fuzz, ParsersKeepTheirPromisesOnMutatedInput) {
  const std::vector<std::string> inputs = seeds();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): fuzz.sh asks for the seeds this way.
  if (const char* const corpus = std::getenv("BALLAST_FUZZ_CORPUS")) {
    for (std::size_t index = 0; index < inputs.size(); ++index)
      std::ofstream(corpus + "/seed"s + std::to_string(index)) << inputs[index];
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  for (int round = 0; round < 20'000; ++round) {
    std::string input = inputs[round % inputs.size()];
    for (std::size_t edits = random() % 4; edits > 0 && !input.empty(); --edits) {
      const std::string& other = inputs[random() % inputs.size()];
      const std::size_t at = random() % input.size();
      if (random() % 2 == 0) {
        input[at] = static_cast<char>(random());
      } else {
        input.replace(at, random() % 12, other, random() % other.size(), random() % 12);
      }
    }
    ASSERT_EQ(LLVMFuzzerTestOneInput(input.data(), input.size()), 0);
  }
}

}  // namespace
}  // namespace ballast::proxy
