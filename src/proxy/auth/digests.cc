#include "proxy/auth/digests.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <stdexcept>

#include "router/encoding.h"

namespace ballast::proxy {
namespace {

unsigned char* writable(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

void require(bool worked) {
  if (!worked) throw std::runtime_error("OpenSSL failed");
}

std::string digest(const EVP_MD* kind, std::string_view data) {
  std::string hash(EVP_MD_get_size(kind), '\0');
  require(EVP_Digest(data.data(), data.size(), writable(hash), nullptr, kind, nullptr) == 1);
  return hash;
}

}  // namespace

std::string sha256(std::string_view data) { return digest(EVP_sha256(), data); }

std::string md5_hex(std::string_view data) { return router::to_hex(digest(EVP_md5(), data)); }

std::string hmac_sha256(std::string_view key, std::string_view data) {
  std::string hash(EVP_MD_get_size(EVP_sha256()), '\0');
  require(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
               reinterpret_cast<const unsigned char*>(data.data()), data.size(), writable(hash),
               nullptr) != nullptr);
  return hash;
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  require(RAND_bytes(writable(bytes), static_cast<int>(count)) == 1);
  return bytes;
}

bool same_secret(std::string_view left, std::string_view right) {
  return left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

}  // namespace ballast::proxy
