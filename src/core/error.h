#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace ballast {

enum class ErrorKind : std::uint8_t {
  invalid,          // Bad input. Nothing changed.
  refused,          // Good input, but the fleet's state forbids it.
  connection_lost,  // The outcome of the last statement is unknown.
  timed_out,        // A bounded wait ran out. Trying again may pass.
  database,         // Any other error from a server; see sqlstate().
  superseded,       // Another worker holds the claim.
  mismatch,         // Two copies of the data differ.
  interrupted,      // SIGINT or SIGTERM.
};

// The one exception type. The message is short and lower-case; the detail holds facts and the
// hint holds advice, both as sentences. Code branches on the kind, never on the text.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string detail = {}, std::string hint = {},
        std::string sqlstate = {})
      : std::runtime_error(message),
        kind_(kind),
        detail_(std::move(detail)),
        hint_(std::move(hint)),
        sqlstate_(std::move(sqlstate)) {}

  [[nodiscard]] ErrorKind kind() const { return kind_; }
  [[nodiscard]] const std::string& detail() const { return detail_; }
  [[nodiscard]] const std::string& hint() const { return hint_; }
  [[nodiscard]] const std::string& sqlstate() const { return sqlstate_; }
  [[nodiscard]] bool transient() const {
    return kind_ == ErrorKind::connection_lost || kind_ == ErrorKind::timed_out;
  }

 private:
  ErrorKind kind_;
  std::string detail_;
  std::string hint_;
  std::string sqlstate_;
};

}  // namespace ballast
