#include "core/hashes.h"

// The newer digest interface allocates and locks on every call.
#define OPENSSL_SUPPRESS_DEPRECATED

#include <murmurhash.h>
#include <openssl/md5.h>
#include <openssl/sha.h>
#include <zlib.h>

#include <bit>

namespace ballast::hashes {
namespace {

// The state of Bob Jenkins's lookup3, which PostgreSQL's hash functions are a variant of.
struct Lookup3 {
  std::uint32_t a;
  std::uint32_t b;
  std::uint32_t c;

  void mix() {
    const auto step = [](std::uint32_t& x, std::uint32_t y, std::uint32_t& z, int bits) {
      x = (x - z) ^ std::rotl(z, bits);
      z += y;
    };
    step(a, b, c, 4);
    step(b, c, a, 6);
    step(c, a, b, 8);
    step(a, b, c, 16);
    step(b, c, a, 19);
    step(c, a, b, 4);
  }

  std::uint64_t finish() {
    const auto step = [](std::uint32_t& x, std::uint32_t y, int bits) {
      x = (x ^ y) - std::rotl(y, bits);
    };
    step(c, b, 14);
    step(a, c, 11);
    step(b, a, 25);
    step(c, b, 16);
    step(a, c, 4);
    step(b, a, 14);
    step(c, b, 24);
    return (std::uint64_t{b} << 32U) | c;
  }
};

Lookup3 start(std::size_t size, std::uint64_t seed) {
  const auto word = static_cast<std::uint32_t>(0x9E3779B9U + size + 3923095U);
  Lookup3 state{word, word, word};
  if (seed != 0) {
    state.a += static_cast<std::uint32_t>(seed >> 32U);
    state.b += static_cast<std::uint32_t>(seed);
    state.mix();
  }
  return state;
}

// Little-endian, with zeros past the end.
std::uint32_t word_at(std::string_view bytes, std::size_t offset) {
  std::uint32_t word = 0;
  for (std::size_t at = offset; at < offset + 4 && at < bytes.size(); ++at) {
    word |= std::uint32_t{static_cast<unsigned char>(bytes[at])} << (8 * (at - offset));
  }
  return word;
}

}  // namespace

std::uint64_t postgres(std::string_view bytes, std::uint64_t seed) {
  Lookup3 state = start(bytes.size(), seed);
  for (; bytes.size() >= 12; bytes.remove_prefix(12)) {
    state.a += word_at(bytes, 0);
    state.b += word_at(bytes, 4);
    state.c += word_at(bytes, 8);
    state.mix();
  }
  state.a += word_at(bytes, 0);
  state.b += word_at(bytes, 4);
  state.c += word_at(bytes, 8) << 8U;
  return state.finish();
}

std::uint64_t postgres(std::int64_t value, std::uint64_t seed) {
  const auto high = static_cast<std::uint32_t>(static_cast<std::uint64_t>(value) >> 32U);
  Lookup3 state = start(4, seed);
  state.a += static_cast<std::uint32_t>(value) ^ (value >= 0 ? high : ~high);
  return state.finish();
}

std::uint32_t crc32(std::string_view bytes) {
  return static_cast<std::uint32_t>(
      crc32_z(0, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()));
}

std::int32_t murmur3(std::string_view bytes) {
  std::uint32_t hash = 0;
  lmmh_x86_32(bytes.data(), static_cast<unsigned>(bytes.size()), 0, &hash);
  return static_cast<std::int32_t>(hash);
}

std::int32_t java(std::string_view text) {
  std::uint32_t hash = 0;
  std::uint32_t code = 0;
  unsigned missing = 0;
  for (const unsigned char byte : text) {
    if (missing > 0) {
      code = (code << 6U) | (byte & 0x3FU);
      --missing;
    } else if (byte >= 0xC0) {
      missing = 1 + (byte >= 0xE0 ? 1 : 0) + (byte >= 0xF0 ? 1 : 0);
      code = byte & (0x3FU >> missing);
    } else {
      code = byte;
    }
    if (missing > 0) continue;
    if (code >= 0x10000) {  // Java holds it as two surrogates.
      hash = (hash * 31) + 0xD7C0 + (code >> 10U);
      code = 0xDC00 + (code & 0x3FFU);
    }
    hash = (hash * 31) + code;
  }
  return static_cast<std::int32_t>(hash);
}

std::int32_t java(std::uint64_t value) { return static_cast<std::int32_t>(value ^ (value >> 32U)); }

std::array<unsigned char, 16> md5(std::string_view bytes) {
  std::array<unsigned char, 16> digest{};
  MD5_CTX state;
  MD5_Init(&state);
  MD5_Update(&state, bytes.data(), bytes.size());
  MD5_Final(digest.data(), &state);
  return digest;
}

std::array<unsigned char, 20> sha1(std::string_view bytes) {
  std::array<unsigned char, 20> digest{};
  SHA_CTX state;
  SHA1_Init(&state);
  SHA1_Update(&state, bytes.data(), bytes.size());
  SHA1_Final(digest.data(), &state);
  return digest;
}

}  // namespace ballast::hashes
