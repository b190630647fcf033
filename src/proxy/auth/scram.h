#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The server's side of SCRAM-SHA-256 (RFC 5802 and 7677).
namespace ballast::proxy {

struct ScramVerifier {
  std::string iterations;
  std::string salt;  // In base64.
  std::string stored_key;
  std::string server_key;

  // Reads the form that pg_authid holds.
  static std::optional<ScramVerifier> parse(std::string_view text);
};

// Malformed messages are Fatal.
class ScramExchange {
 public:
  // `end_point` identifies the TLS channel, and is empty if there is none to bind to.
  ScramExchange(ScramVerifier verifier, std::string nonce, std::string end_point);

  [[nodiscard]] std::vector<std::string_view> mechanisms() const;
  // Answers the client's first message.
  [[nodiscard]] std::string challenge(std::string_view mechanism, std::string_view first);
  // Answers its final one. Nothing if the password is wrong.
  [[nodiscard]] std::optional<std::string> conclude(std::string_view final) const;

 private:
  ScramVerifier verifier_;
  std::string nonce_;
  std::string end_point_;
  std::string binding_;
  std::string transcript_;
};

}  // namespace ballast::proxy
