#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Version 1 of the messages of PostgreSQL's pgoutput plugin, with values as text.
namespace ballast::pgoutput {

struct Value {
  enum class Kind : std::uint8_t { null, unchanged, text };
  Kind kind = Kind::null;
  std::string_view text;
};
using Tuple = std::vector<Value>;

struct RelationColumn {
  std::string name;
  bool in_identity = false;
};

// Hears of each message. Views last only for the call. Only committed transactions are sent.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual void begin(std::uint32_t /*xid*/, std::uint64_t /*commit_lsn*/) {}
  virtual void commit(std::uint64_t /*end_lsn*/) {}
  // Comes before a table's first change, and again whenever the table may have been altered.
  virtual void relation(std::uint32_t /*oid*/, const std::vector<RelationColumn>& /*columns*/) {}
  // An insert has no `before` and a delete no `after`. An update's `before` is empty unless its
  // identity changed, is toasted or is the full row; columns outside the identity are null there.
  virtual void change(std::uint32_t /*oid*/, const Tuple* /*before*/, const Tuple* /*after*/) {}
  virtual void truncate(std::uint32_t /*oid*/) {}
  virtual void message(std::string_view /*prefix*/, std::string_view /*content*/) {}
};

class Decoder {
 public:
  // Fails with `database` on a malformed message.
  void decode(std::string_view message, Listener& listener);

 private:
  Tuple before_;
  Tuple after_;
};

// Reads the protocol's big-endian fields in turn. Fails with `database` past the end.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  template <typename Unsigned>
  Unsigned number() {
    std::uint64_t value = 0;
    for (const char byte : bytes(sizeof(Unsigned)))
      value = value << 8U | static_cast<std::uint8_t>(byte);
    return static_cast<Unsigned>(value);
  }
  char letter() { return bytes(1).front(); }
  std::string_view bytes(std::size_t count);
  std::string_view string();  // Ended by a zero byte.
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace ballast::pgoutput
