#pragma once

#include <memory>
#include <string>

struct ssl_st;
struct ssl_ctx_st;

namespace ballast::proxy {

using TlsSession = std::unique_ptr<ssl_st, void (*)(ssl_st*)>;

// The certificate that the proxy shows its clients.
class TlsIdentity {
 public:
  // Both files are PEM. Fails with `invalid`.
  TlsIdentity(const std::string& certificate_file, const std::string& key_file);

  // The handshake takes place as the session is read from.
  [[nodiscard]] TlsSession accept(int descriptor) const;
  // The certificate's hash, as channel binding by tls-server-end-point needs it (RFC 5929). Empty
  // for a signature algorithm that names no hash.
  [[nodiscard]] const std::string& end_point() const { return end_point_; }

 private:
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
  std::string end_point_;
};

}  // namespace ballast::proxy
