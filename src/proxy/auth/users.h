#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/auth/scram.h"

namespace ballast::proxy {

struct User {
  std::string password;  // Empty where the file holds only a hash of it.
  std::string md5;       // The hex digits of an "md5..." entry.
  ScramVerifier verifier;
};

// The users of a file in the format of PgBouncer's userlist.txt. Immutable.
class Users {
 public:
  Users() = default;
  // Fails with `invalid`, naming the line but never what it holds.
  explicit Users(std::string_view text);

  [[nodiscard]] bool empty() const { return users_.empty(); }
  // For an unknown name, a user whom no password fits, so that clients cannot tell the two apart.
  [[nodiscard]] User find(const std::string& name) const;

 private:
  std::map<std::string, User> users_;
};

}  // namespace ballast::proxy
