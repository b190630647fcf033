#include "router/encoding.h"

#include <fmt/core.h>
#include <openssl/evp.h>

namespace ballast::router {
namespace {

// `convert` is one of OpenSSL's block functions, which write at most `room` bytes.
template <typename Convert>
std::optional<std::string> converted(std::string_view from, std::size_t room, Convert convert) {
  std::string to(room, '\0');
  const int size =
      convert(reinterpret_cast<unsigned char*>(to.data()),
              reinterpret_cast<const unsigned char*>(from.data()), static_cast<int>(from.size()));
  if (size < 0) return std::nullopt;
  to.resize(size);
  return to;
}

}  // namespace

std::string to_hex(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::string to_base64(std::string_view bytes) {
  return converted(bytes, bytes.size() / 3 * 4 + 5, EVP_EncodeBlock).value_or("");
}

std::optional<std::string> from_base64(std::string_view text) {
  auto bytes = converted(text, text.size(), EVP_DecodeBlock);
  // OpenSSL gives a zero byte for each character of padding.
  for (; bytes && !bytes->empty() && text.ends_with('='); text.remove_suffix(1)) bytes->pop_back();
  return bytes;
}

}  // namespace ballast::router
