#include "proxy/wire/message.h"

#include <fmt/core.h>

#include "core/units.h"

namespace ballast::proxy {
namespace {

constexpr std::uint32_t null_length = 0xFFFFFFFF;

// No formats mean text, and a single one holds for all.
bool is_binary(std::string_view formats, std::size_t index) {
  if (formats.empty()) return false;
  Fields fields(formats);
  if (formats.size() > 2) fields.bytes(2 * index);
  return fields.int16() != 0;
}

}  // namespace

Error sql_error(const char* sqlstate, const std::string& message, std::string detail,
                std::string hint) {
  return {ErrorKind::refused, message, std::move(detail), std::move(hint), sqlstate};
}

Error refusal(const std::string& message, std::string detail, std::string hint) {
  return sql_error("0A000", message, std::move(detail), std::move(hint));
}

void violate_protocol(const std::string& what) { throw Fatal(sql_error("08P01", what)); }

std::optional<Message> first_message(std::string_view input, std::size_t limit) {
  if (input.size() < 5) return std::nullopt;
  const std::size_t length = Fields(input.substr(1)).int32();
  if (length < 4) violate_protocol("invalid message length");
  if (length > limit) {
    throw Fatal(
        sql_error("54000", fmt::format("a message of {} bytes is too long", length),
                  fmt::format("The limit is {}.", format_bytes(static_cast<double>(limit)))));
  }
  if (input.size() <= length) return std::nullopt;
  return Message{input.substr(0, length + 1)};
}

std::string_view Fields::bytes(std::size_t count) {
  if (count > rest_.size()) violate_protocol("insufficient data left in message");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

std::string_view Fields::text() {
  const std::string_view taken = bytes(rest_.find('\0'));
  rest_.remove_prefix(1);
  return taken;
}

std::uint64_t Fields::number(std::size_t width) {
  std::uint64_t number = 0;
  for (const char byte : bytes(width)) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

std::optional<std::string_view> Fields::value() {
  const std::uint32_t length = int32();
  if (length == null_length) return std::nullopt;
  return bytes(length);
}

Compose::Compose(std::string& out, char type) : out_(out), start_(out.size() + 1) {
  out_ += type;
  out_.append(4, '\0');
}

Compose::~Compose() {
  const std::size_t length = out_.size() - start_;
  for (int byte = 0; byte < 4; ++byte)
    out_[start_ + byte] = static_cast<char>(length >> (24 - 8 * byte));
}

Compose& Compose::bytes(std::string_view bytes) {
  out_ += bytes;
  return *this;
}

Compose& Compose::text(std::string_view text) {
  out_ += text;
  out_ += '\0';
  return *this;
}

Compose& Compose::int16(std::size_t number) {
  out_ += static_cast<char>(number >> 8);
  out_ += static_cast<char>(number);
  return *this;
}

Compose& Compose::int32(std::size_t number) { return int16(number >> 16).int16(number); }

Compose& Compose::value(std::optional<std::string_view> value) {
  return value ? int32(value->size()).bytes(*value) : int32(null_length);
}

void put_empty(std::string& out, char type) { const Compose message(out, type); }

void put_error(std::string& out, const Error& error, const char* severity) {
  Compose message(out, 'E');
  const auto field = [&message](const char* code, std::string_view text) {
    // The text may quote a key, which may hold any byte.
    if (!text.empty()) message.bytes(code).text(text.substr(0, text.find('\0')));
  };
  field("S", severity);
  field("V", severity);
  const char* const fallback = error.kind() == ErrorKind::invalid ? "22023" : "58000";
  field("C", error.sqlstate().empty() ? fallback : error.sqlstate().c_str());
  field("M", error.what());
  field("D", error.detail());
  field("H", error.hint());
  message.text("");
}

std::string_view error_field(Message error, char code) {
  Fields fields(error.body());
  for (std::string_view field = fields.text(); !field.empty(); field = fields.text()) {
    if (field[0] == code) return field.substr(1);
  }
  return {};
}

Error to_error(Message error) {
  const auto field = [error](char code) { return std::string(error_field(error, code)); };
  return {ErrorKind::database, field('M'), field('D'), field('H'), field('C')};
}

Binding Binding::read(std::string_view bytes) {
  Fields fields(bytes);
  const std::string_view formats = fields.bytes(std::size_t{2} * fields.int16());
  Binding binding;
  binding.arguments.resize(fields.int16());
  for (std::size_t index = 0; index < binding.arguments.size(); ++index) {
    binding.arguments[index] = {fields.value(), is_binary(formats, index)};
  }
  binding.result_formats = fields.rest();
  fields.bytes(std::size_t{2} * fields.int16());
  return binding;
}

void Binding::write(Compose& bind) const {
  bind.int16(arguments.size());
  for (const Argument& argument : arguments) bind.int16(argument.binary ? 1 : 0);
  bind.int16(arguments.size());
  for (const Argument& argument : arguments) bind.value(argument.value);
  if (result_formats.empty()) bind.int16(0);
  bind.bytes(result_formats);
}

bool Binding::binary_result(std::size_t column) const {
  return !result_formats.empty() && is_binary(result_formats.substr(2), column);
}

}  // namespace ballast::proxy
