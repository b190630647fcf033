#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

// Version 3 of PostgreSQL's wire protocol.
namespace ballast::proxy {

// An error that reaches the client with this SQLSTATE.
[[nodiscard]] Error sql_error(const char* sqlstate, const std::string& message,
                              std::string detail = {}, std::string hint = {});
// The same, for a statement that the proxy will not run.
[[nodiscard]] Error refusal(const std::string& message, std::string detail, std::string hint);

// An error that also ends the client's connection.
class Fatal : public Error {
 public:
  explicit Fatal(const Error& error) : Error(error) {}
};
[[noreturn]] void violate_protocol(const std::string& what);

struct Message {
  std::string_view bytes;  // With its type and length.

  [[nodiscard]] char type() const { return bytes[0]; }
  [[nodiscard]] std::string_view body() const { return bytes.substr(5); }
};

// The message at the start of `input`, once it is all there. Fatal if it is longer than `limit`.
[[nodiscard]] std::optional<Message> first_message(std::string_view input, std::size_t limit);

// Reads a body from left to right. Reading past its end is Fatal.
class Fields {
 public:
  explicit Fields(std::string_view body) : rest_(body) {}

  std::string_view bytes(std::size_t count);
  std::string_view text();  // Up to a NUL.
  std::uint16_t int16() { return static_cast<std::uint16_t>(number(2)); }
  std::uint32_t int32() { return static_cast<std::uint32_t>(number(4)); }
  std::uint64_t number(std::size_t width);
  std::optional<std::string_view> value();  // After its length; nothing for NULL.
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

// Appends one message to `out`, and fills in its length when it goes out of scope.
class Compose {
 public:
  Compose(std::string& out, char type);
  ~Compose();
  Compose(const Compose&) = delete;
  Compose& operator=(const Compose&) = delete;

  Compose& bytes(std::string_view bytes);
  Compose& text(std::string_view text);
  Compose& int16(std::size_t number);
  Compose& int32(std::size_t number);
  Compose& value(std::optional<std::string_view> value);

 private:
  std::string& out_;
  std::size_t start_;
};

// Appends a message that has no body.
void put_empty(std::string& out, char type);
void put_error(std::string& out, const Error& error, const char* severity = "ERROR");
// A field of an ErrorResponse or NoticeResponse, or empty.
[[nodiscard]] std::string_view error_field(Message error, char code);
[[nodiscard]] Error to_error(Message error);

struct Argument {
  std::optional<std::string_view> value;
  bool binary = false;
};

// A Bind message, from just after the statement's name.
struct Binding {
  std::vector<Argument> arguments;
  std::string_view result_formats;  // Their count, and then each.

  static Binding read(std::string_view bytes);
  void write(Compose& bind) const;
  [[nodiscard]] bool binary_result(std::size_t column) const;
};

}  // namespace ballast::proxy
