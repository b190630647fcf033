#pragma once

#include <cstdint>
#include <functional>
#include <string>

// The places to which a map can be exported.
namespace ballast::router {

struct Store {
  std::string label;  // Never holds a password.
  // Stores the document in one step, unless that version or a later one is there already. Gives
  // the version that is there now. Safe to call again after a failure.
  std::function<std::int64_t(std::int64_t version, const std::string& document)> put;
};

[[nodiscard]] Store file_store(const std::string& path);
// These keep the document at `key`, and its version at `key`/version. They fail with `invalid`.
[[nodiscard]] Store redis_store(const std::string& url, const std::string& key);
[[nodiscard]] Store etcd_store(const std::string& url, const std::string& key);

}  // namespace ballast::router
