#include "proxy/auth/scram.h"

#include <fmt/core.h>

#include "core/text.h"
#include "proxy/auth/digests.h"
#include "proxy/wire/message.h"
#include "router/encoding.h"

namespace ballast::proxy {
namespace {

constexpr std::string_view plain_mechanism = "SCRAM-SHA-256";
constexpr std::string_view bound_mechanism = "SCRAM-SHA-256-PLUS";
constexpr std::size_t key_size = 32;

void require_well_formed(bool well_formed) {
  if (!well_formed) violate_protocol("malformed SCRAM message");
}

}  // namespace

std::optional<ScramVerifier> ScramVerifier::parse(std::string_view text) {
  const std::vector<std::string> parts = split(replace_all(std::string(text), "$", ":"), ':');
  if (parts.size() != 5 || parts[0] != plain_mechanism || parse_integer(parts[1]).value_or(0) < 1) {
    return std::nullopt;
  }
  ScramVerifier verifier{parts[1], parts[2], router::from_base64(parts[3]).value_or(""),
                         router::from_base64(parts[4]).value_or("")};
  if (verifier.stored_key.size() != key_size || verifier.server_key.size() != key_size) {
    return std::nullopt;
  }
  return verifier;
}

ScramExchange::ScramExchange(ScramVerifier verifier, std::string nonce, std::string end_point)
    : verifier_(std::move(verifier)), nonce_(std::move(nonce)), end_point_(std::move(end_point)) {}

std::vector<std::string_view> ScramExchange::mechanisms() const {
  if (end_point_.empty()) return {plain_mechanism};
  return {bound_mechanism, plain_mechanism};
}

std::string ScramExchange::challenge(std::string_view mechanism, std::string_view first) {
  const bool bound = mechanism == bound_mechanism && !end_point_.empty();
  if (!bound && mechanism != plain_mechanism) {
    violate_protocol("client selected an invalid SASL authentication mechanism");
  }
  const std::vector<std::string> parts = split(first, ',');
  require_well_formed(parts.size() >= 4 && parts[1].empty() && parts[2].starts_with("n=") &&
                      parts[3].starts_with("r="));
  // "y" says that the client saw no offer to bind, so someone in between has removed it.
  if (bound ? parts[0] != "p=tls-server-end-point"
            : parts[0] != "n" && (parts[0] != "y" || !end_point_.empty())) {
    violate_protocol("SCRAM channel binding negotiation error");
  }
  const std::string header = parts[0] + ",,";
  binding_ = router::to_base64(header + (bound ? end_point_ : ""));
  nonce_ = parts[3].substr(2) + nonce_;
  std::string answer = fmt::format("r={},s={},i={}", nonce_, verifier_.salt, verifier_.iterations);
  transcript_ = fmt::format("{},{},", first.substr(header.size()), answer);
  return answer;
}

std::optional<std::string> ScramExchange::conclude(std::string_view final) const {
  const std::vector<std::string> parts = split(final, ',');
  require_well_formed(parts.size() >= 3 && parts[1] == "r=" + nonce_ &&
                      parts.back().starts_with("p="));
  if (parts[0] != "c=" + binding_) violate_protocol("SCRAM channel binding check failed");
  std::string key = router::from_base64(parts.back().substr(2)).value_or("");
  require_well_formed(key.size() == key_size);
  const std::string signed_text = transcript_ + std::string(final.substr(0, final.rfind(',')));
  const std::string signature = hmac_sha256(verifier_.stored_key, signed_text);
  for (std::size_t at = 0; at < key_size; ++at)
    key[at] = static_cast<char>(key[at] ^ signature[at]);
  if (!same_secret(sha256(key), verifier_.stored_key)) return std::nullopt;
  return "v=" + router::to_base64(hmac_sha256(verifier_.server_key, signed_text));
}

}  // namespace ballast::proxy
