#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ballast::proxy {

struct CopyFormat {
  enum class Kind : std::uint8_t { text, csv, binary };

  Kind kind = Kind::text;
  bool header = false;
  char delimiter = '\t';
  char quote = '"';
  char escape = '"';
  std::string null = "\\N";
};

// Cuts the data of a COPY FROM into rows, whatever pieces it arrives in.
class CopyRows {
 public:
  CopyRows(CopyFormat format, std::size_t longest_row)
      : format_(std::move(format)), longest_row_(longest_row) {}

  void add(std::string_view data);
  void end() { ended_ = true; }
  // The next whole row with its line ending, valid until add(). Fails on malformed data.
  [[nodiscard]] std::optional<std::string_view> next();

  // What must come before and after any run of these rows.
  [[nodiscard]] const std::string& header() const { return header_; }
  [[nodiscard]] std::string_view trailer() const;

  // A column's value: its text, or its bytes in the binary format. Nothing for NULL.
  [[nodiscard]] std::optional<std::string> field(std::string_view row, std::size_t column) const;

 private:
  // Each gives the length of what begins `rest`, or 0 while that is incomplete.
  [[nodiscard]] std::size_t measure_line(std::string_view rest);
  [[nodiscard]] std::size_t measure_binary(std::string_view rest);

  CopyFormat format_;
  std::size_t longest_row_;
  std::string data_;
  std::size_t start_ = 0;
  std::size_t scanned_ = 0;  // Of the incomplete line at start_.
  bool quoted_ = false;      // At that point.
  std::string header_;
  bool ended_ = false;
  bool saw_end_marker_ = false;
};

}  // namespace ballast::proxy
