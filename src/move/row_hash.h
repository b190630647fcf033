#pragma once

#include <string>
#include <vector>

#include "shard/table.h"

namespace ballast::move {

// SQL for the columns of the row `t`, in a form that is the same on two servers. `copied_as_text`
// says that the table is not copied in binary.
[[nodiscard]] std::string row_value_sql(const std::vector<shard::Column>& columns,
                                        bool copied_as_text);

// SQL for a 64-bit hash of the row `t`, which sees every bit of every value. Such hashes may be
// summed: values swapped between rows or columns change the sum.
[[nodiscard]] std::string row_hash_sql(const std::vector<shard::Column>& columns,
                                       bool copied_as_text);

}  // namespace ballast::move
