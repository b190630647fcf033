#include "move/row_hash.h"

#include <fmt/core.h>

#include "core/sql_text.h"
#include "core/text.h"

namespace ballast::move {
namespace {

using shard::Column;

// A record names its columns' types by OID. And a copy as text keeps neither a NaN's sign nor a
// tsquery's nesting.
bool compared_as_text(const Column& column, bool copied_as_text) {
  const bool loose = column.base_type.find("float") <= 1 || column.base_type.ends_with("tsquery");
  return !column.portable || (copied_as_text && loose);
}

std::string cast_to(const Column& column, const std::string& type) {
  return fmt::format("t.{}::{}", sql::identifier(column.name), type);
}

// Differs in many bits from one column to the next.
std::uint32_t salt_of(std::size_t place) {
  return static_cast<std::uint32_t>((place + 1) * 0x9E3779B1U) >> 1U;
}

}  // namespace

std::string row_value_sql(const std::vector<Column>& columns, bool copied_as_text) {
  std::vector<std::string> values;
  values.reserve(columns.size());
  for (const Column& column : columns)
    values.push_back(
        cast_to(column, compared_as_text(column, copied_as_text) ? "text" : column.base));
  return "ROW(" + join(values, ", ") + ")";
}

// Most types' own hash functions ignore something: a numeric's sign and scale, or half the bits of
// a bigint or a time. So an integer goes in as the seed, and other such values as their bytes.
std::string row_hash_sql(const std::vector<Column>& columns, bool copied_as_text) {
  std::vector<std::string> terms;
  std::vector<std::string> as_bytes;
  for (std::size_t place = 0; place < columns.size(); ++place) {
    const Column& column = columns[place];
    const std::string& type = column.base_type;
    std::string hash;
    if (compared_as_text(column, copied_as_text) || column.sender.empty() || type == "text" ||
        type == "varchar") {
      hash = fmt::format(R"(hashtextextended({} COLLATE "C", {}))", cast_to(column, "text"),
                         salt_of(place));
    } else if (type == "int2" || type == "int4" || type == "int8") {
      hash = fmt::format("hashint4extended({}, {})", salt_of(place), cast_to(column, "bigint"));
    } else if (type == "uuid") {
      hash = fmt::format("uuid_hash_extended({}, {})", cast_to(column, "uuid"), salt_of(place));
    } else {
      const std::string bytes = fmt::format("{}({})", column.sender, cast_to(column, column.base));
      // That byte says that the array has room for NULLs, which a copy keeps only if it holds one.
      as_bytes.push_back(column.sender == "array_send" ? "set_byte(" + bytes + ", 7, 0)" : bytes);
      continue;
    }
    terms.push_back("coalesce(" + hash + ", 0)");
  }
  if (!as_bytes.empty())
    terms.push_back("hash_array_extended(ARRAY[" + join(as_bytes, ", ") + "], 1)");
  // Without this last mix, a sum over rows would be nearly linear in each column.
  return "hashint4extended(0, " + join(terms, " # ") + ")";
}

}  // namespace ballast::move
