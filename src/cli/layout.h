#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

// Fits text to a number of columns. No word is ever cut or left out.
namespace ballast::cli {

using Rows = std::vector<std::vector<std::string>>;

// `lead`, then `text` broken at spaces, with its later lines indented as far as `lead` reaches.
[[nodiscard]] std::string wrap(const std::string& lead, const std::string& text, std::size_t width);

// Lines up rows under the first, which is the header. Columns of numbers align to the right. Past
// `width` the last column wraps, or if that is not enough, each row becomes a list.
[[nodiscard]] std::string lay_out_table(const Rows& rows, std::optional<std::size_t> width);

}  // namespace ballast::cli
