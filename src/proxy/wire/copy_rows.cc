#include "proxy/wire/copy_rows.h"

#include <fmt/core.h>

#include <charconv>
#include <utility>

#include "core/units.h"
#include "proxy/wire/message.h"

namespace ballast::proxy {
namespace {

using Kind = CopyFormat::Kind;
constexpr std::string_view binary_signature("PGCOPY\n\377\r\n\0", 11);
constexpr std::string_view binary_trailer = "\377\377";

[[noreturn]] void malformed(const std::string& what) { throw sql_error("22P04", what); }

std::string_view without_line_ending(std::string_view row) {
  if (row.ends_with('\n')) row.remove_suffix(1);
  if (row.ends_with('\r')) row.remove_suffix(1);
  return row;
}

// Decodes the escape whose backslash is just before `at`, and moves past it.
char unescape(std::string_view row, std::size_t& at) {
  const bool hex = row[at] == 'x';
  const std::string_view digits = row.substr(at + (hex ? 1 : 0), hex ? 2 : 3);
  unsigned code = 0;
  const auto parsed = std::from_chars(digits.begin(), digits.end(), code, hex ? 16 : 8);
  if (parsed.ec == std::errc()) {
    at = parsed.ptr - row.begin();
    return static_cast<char>(code);
  }
  const std::size_t known = std::string_view("bfnrtv").find(row[at++]);
  return known == std::string_view::npos ? row[at - 1] : "\b\f\n\r\t\v"[known];
}

// Each reads the field at `at`, and stops at the delimiter after it.
std::string text_field(std::string_view row, std::size_t& at, const CopyFormat& format) {
  std::string value;
  while (at < row.size() && row[at] != format.delimiter) {
    const char next = row[at++];
    if (next != '\\') {
      value += next;
    } else if (at < row.size()) {
      value += unescape(row, at);
    }
  }
  return value;
}

std::string csv_field(std::string_view row, std::size_t& at, const CopyFormat& format) {
  std::string value;
  for (bool quoted = false; at < row.size() && (quoted || row[at] != format.delimiter); ++at) {
    if (quoted && row[at] == format.escape && at + 1 < row.size() &&
        (row[at + 1] == format.quote || row[at + 1] == format.escape)) {
      value += row[++at];
    } else if (row[at] == format.quote) {
      quoted = !quoted;
    } else {
      value += row[at];
    }
  }
  return value;
}

}  // namespace

void CopyRows::add(std::string_view data) {
  data_.erase(0, std::exchange(start_, 0));
  if (data_.size() > longest_row_) {
    throw sql_error("54000", fmt::format("a row of COPY is longer than {}",
                                         format_bytes(static_cast<double>(longest_row_))));
  }
  if (!saw_end_marker_) data_ += data;
}

std::optional<std::string_view> CopyRows::next() {
  const bool binary = format_.kind == Kind::binary;
  while (!saw_end_marker_ && start_ < data_.size()) {
    const std::string_view rest = std::string_view(data_).substr(start_);
    const std::string_view row = rest.substr(0, binary ? measure_binary(rest) : measure_line(rest));
    if (row.empty()) {
      if (ended_) malformed("unexpected EOF in COPY data");
      break;
    }
    start_ += row.size();
    if (binary ? row == binary_trailer : without_line_ending(row) == "\\.") {
      saw_end_marker_ = true;
    } else if ((binary || format_.header) && header_.empty()) {
      header_ = row;
    } else {
      return row;
    }
  }
  return std::nullopt;
}

std::size_t CopyRows::measure_line(std::string_view rest) {
  const bool csv = format_.kind == Kind::csv;
  const auto line_of = [this](std::size_t length) {
    scanned_ = 0;
    return length;
  };
  for (std::size_t& at = scanned_; at < rest.size(); ++at) {
    const char next = rest[at];
    const bool escapes =
        csv ? quoted_ && next == format_.escape && next != format_.quote : next == '\\';
    // What these mean depends on the byte after them.
    if ((escapes || next == '\r') && at + 1 == rest.size()) break;
    if (escapes) {
      // Before version 18, a server would silently drop the rest of its rows here.
      if (!csv && rest[at + 1] == '.' && at > 0)
        malformed("end-of-copy marker is not alone on its line");
      ++at;
    } else if (csv && next == format_.quote) {
      quoted_ = !quoted_;
    } else if (!quoted_ && (next == '\n' || next == '\r')) {
      return line_of(at + (next == '\r' && rest[at + 1] == '\n' ? 2 : 1));
    }
  }
  return ended_ ? line_of(rest.size()) : 0;
}

std::size_t CopyRows::measure_binary(std::string_view rest) {
  std::size_t length = header_.empty() ? binary_signature.size() + 4 : 2;
  if (rest.size() < length) return 0;
  if (header_.empty() && !rest.starts_with(binary_signature)) {
    malformed("COPY file signature not recognized");
  }
  if (rest.starts_with(binary_trailer)) return length;
  // The header's extension is laid out as one field is.
  for (std::size_t left = header_.empty() ? 1 : Fields(rest).int16(); left > 0; --left) {
    if (rest.size() < length + 4) return 0;
    const auto size = static_cast<std::int32_t>(Fields(rest.substr(length)).int32());
    if (size < -1) malformed("invalid field size");
    length += std::size_t{4} + std::max(size, 0);
  }
  return rest.size() < length ? 0 : length;
}

std::string_view CopyRows::trailer() const {
  return format_.kind == Kind::binary ? binary_trailer : "";
}

std::optional<std::string> CopyRows::field(std::string_view row, std::size_t column) const {
  constexpr const char* missing = "missing data for the shard column";
  if (format_.kind == Kind::binary) {
    Fields fields(row);
    if (fields.int16() <= column) malformed(missing);
    for (; column > 0; --column) fields.value();
    return std::optional<std::string>(fields.value());
  }
  row = without_line_ending(row);
  for (std::size_t at = 0; at <= row.size(); ++at) {
    const std::size_t start = at;
    std::string value =
        format_.kind == Kind::csv ? csv_field(row, at, format_) : text_field(row, at, format_);
    if (column-- > 0) continue;
    if (row.substr(start, at - start) == format_.null) return std::nullopt;
    return value;
  }
  malformed(missing);
}

}  // namespace ballast::proxy
