#pragma once

#include <map>
#include <string>

namespace ballast::pg {

// The keywords that a libpq connection string or URI sets. Fails with `invalid`, and never quotes
// the text, which may hold a password.
[[nodiscard]] std::map<std::string, std::string> parse_url(const std::string& url);

// The same address as keyword=value pairs, without passwords.
[[nodiscard]] std::string redact(const std::string& url);

}  // namespace ballast::pg
