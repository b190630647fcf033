#include "move/row_list.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>

#include "move/identity_set.h"

namespace ballast::move {
namespace {

std::string as_copy_writes(const std::string& value) {
  const std::map<char, char> escapes{{'\b', 'b'}, {'\f', 'f'}, {'\n', 'n'}, {'\r', 'r'},
                                     {'\t', 't'}, {'\v', 'v'}, {'\\', '\\'}};
  std::string text;
  for (const char byte : value)
    text += escapes.contains(byte) ? std::string{'\\', escapes.at(byte)} : std::string{byte};
  return text;
}

TEST(RowList, SortsLinesOfACopyAndKeepsTheirValues) {
  EXPECT_TRUE(rc::check([] {
    const auto value =
        rc::gen::container<std::string>(rc::gen::elementOf(std::string("\b\f\n\r\t\v\\Nnt.\xC3")));
    const auto rows = *rc::gen::container<std::map<std::int64_t, std::array<std::string, 2>>>(
        rc::gen::arbitrary<std::int64_t>(),
        rc::gen::resize(5, rc::gen::container<std::array<std::string, 2>>(value)));
    RowList list;
    for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
      list.add_line(std::to_string(row->first) + "\t" + as_copy_writes(row->second[0]) + "\t" +
                    as_copy_writes(row->second[1]) + "\n");
    }
    list.sort_by_hash();
    RC_ASSERT(list.size() == rows.size());
    std::size_t place = 0;
    for (const auto& [hash, values] : rows) {
      std::string packed;
      IdentitySet::pack(std::vector<std::string_view>{values[0], values[1]}, packed);
      RC_ASSERT(list.hash(place) == hash);
      RC_ASSERT(std::string(list.identity(place++)) == packed);
    }
  }));
}

}  // namespace
}  // namespace ballast::move
