#include "core/pgoutput.h"

#include "core/error.h"

namespace ballast::pgoutput {
namespace {

[[noreturn]] void malformed() {
  throw Error(ErrorKind::database, "the change stream holds a malformed message");
}

void read_tuple(FieldReader& reader, Tuple& tuple) {
  tuple.resize(reader.number<std::uint16_t>());
  for (Value& value : tuple) {
    const char kind = reader.letter();
    if (kind == 't') {
      value = {Value::Kind::text, reader.bytes(reader.number<std::uint32_t>())};
    } else if (kind == 'n' || kind == 'u') {
      value = {kind == 'n' ? Value::Kind::null : Value::Kind::unchanged};
    } else {
      malformed();
    }
  }
}

void read_relation(FieldReader& reader, Listener& listener) {
  const auto oid = reader.number<std::uint32_t>();
  reader.string();  // Schema.
  reader.string();  // Name.
  reader.letter();  // Kind of replica identity.
  std::vector<RelationColumn> columns(reader.number<std::uint16_t>());
  for (RelationColumn& column : columns) {
    column.in_identity = (reader.number<std::uint8_t>() & 1U) != 0;
    column.name = reader.string();
    reader.bytes(8);  // Type and modifier.
  }
  listener.relation(oid, columns);
}

}  // namespace

std::string_view FieldReader::bytes(std::size_t count) {
  if (count > rest_.size()) malformed();
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

std::string_view FieldReader::string() {
  const std::string_view text = bytes(rest_.find('\0'));
  bytes(1);
  return text;
}

void Decoder::decode(std::string_view message, Listener& listener) {
  FieldReader reader(message);
  switch (const char type = reader.letter()) {
    case 'B': {
      const auto commit_lsn = reader.number<std::uint64_t>();
      reader.bytes(8);  // Time.
      listener.begin(reader.number<std::uint32_t>(), commit_lsn);
      break;
    }
    case 'C':
      reader.bytes(9);  // Flags, and the start of the commit record.
      listener.commit(reader.number<std::uint64_t>());
      break;
    case 'R':
      read_relation(reader, listener);
      break;
    case 'I':
    case 'U':
    case 'D': {
      const auto oid = reader.number<std::uint32_t>();
      before_.clear();
      if (reader.letter() != 'N') {
        read_tuple(reader, before_);
        if (type == 'U') reader.letter();
      }
      if (type != 'D') read_tuple(reader, after_);
      listener.change(oid, type == 'I' ? nullptr : &before_, type == 'D' ? nullptr : &after_);
      break;
    }
    case 'T': {
      auto tables = reader.number<std::uint32_t>();
      reader.letter();  // Options.
      while (tables-- > 0) listener.truncate(reader.number<std::uint32_t>());
      break;
    }
    case 'M': {
      reader.bytes(9);  // Flags and position.
      const std::string_view prefix = reader.string();
      listener.message(prefix, reader.bytes(reader.number<std::uint32_t>()));
      break;
    }
    case 'O':  // Origins and types say nothing of rows.
    case 'Y':
      break;
    default:
      malformed();
  }
}

}  // namespace ballast::pgoutput
