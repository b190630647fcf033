#include "proxy/auth/users.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <memory>

#include "core/error.h"
#include "core/text.h"
#include "proxy/auth/digests.h"
#include "router/encoding.h"

namespace ballast::proxy {
namespace {

// Takes a field in double quotes, in which two of them stand for one, from the front of `line`.
std::optional<std::string> take_quoted(std::string_view& line) {
  std::string value;
  for (bool first = true; line.starts_with('"'); first = false) {
    const std::size_t end = line.find('"', 1);
    if (end == std::string_view::npos) return std::nullopt;
    value += line.substr(first ? 1 : 0, first ? end - 1 : end);
    line.remove_prefix(end + 1);
    if (!line.starts_with('"')) {
      line = trim(line);
      return value;
    }
  }
  return std::nullopt;
}

ScramVerifier unusable_verifier(const std::string& name) {
  static const std::string seed = random_bytes(32);
  return {"4096", router::to_base64(hmac_sha256(seed, name).substr(0, 16)), random_bytes(32),
          random_bytes(32)};
}

// libpq normalises the password as every client does. It wants a connection object, which a
// malformed address yields without connecting.
std::optional<ScramVerifier> verifier_for(const std::string& password) {
  const std::unique_ptr<PGconn, void (*)(PGconn*)> unconnected(PQconnectStart("="), PQfinish);
  const std::unique_ptr<char, void (*)(void*)> text(
      PQencryptPasswordConn(unconnected.get(), password.c_str(), "", "scram-sha-256"), PQfreemem);
  return ScramVerifier::parse(text ? text.get() : "");
}

std::optional<User> user_with(const std::string& name, const std::string& secret) {
  if (secret.empty()) return User{"", "", unusable_verifier(name)};
  if (secret.size() == 35 && secret.starts_with("md5") &&
      secret.find_first_not_of("0123456789abcdef", 3) == std::string::npos) {
    return User{"", secret.substr(3)};
  }
  const bool hashed = secret.starts_with("SCRAM-SHA-256$");
  const auto verifier = hashed ? ScramVerifier::parse(secret) : verifier_for(secret);
  if (!verifier) return std::nullopt;
  return User{hashed ? "" : secret, "", *verifier};
}

}  // namespace

Users::Users(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  int number = 0;
  for (const std::string& whole : split(text, '\n')) {
    ++number;
    std::string_view line = trim(whole);
    if (line.empty() || line[0] == ';' || line[0] == '#') continue;
    const auto name = take_quoted(line);
    const auto secret = take_quoted(line);
    const auto user = name && secret ? user_with(*name, *secret) : std::nullopt;
    if (!name || !user) {
      throw Error(ErrorKind::invalid, fmt::format("line {} of the auth file is malformed", number),
                  "", R"(Write each user as "name" "password", with the double quotes.)");
    }
    users_[*name] = *user;
  }
}

User Users::find(const std::string& name) const {
  const auto found = users_.find(name);
  return found == users_.end() ? User{"", "", unusable_verifier(name)} : found->second;
}

}  // namespace ballast::proxy
