#include "pg/replication.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <libpq-fe.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "core/pgoutput.h"
#include "core/sql_text.h"

namespace ballast::pg {
namespace {

constexpr int flood_messages = 64;
constexpr Seconds flood_gap(40e-6);  // Between messages.
constexpr Seconds flood_nap(0.001);
// libpq reads at least this much at a time, if it is there.
constexpr std::size_t full_read = 4096;

}  // namespace

ReplicationStream::ReplicationStream(Connection connection, const std::string& slot,
                                     const std::string& publication)
    : connection_(std::move(connection)), server_pid_(PQbackendPID(connection_.native())) {
  // Long enough for a busy reader, yet a frozen one loses its slot.
  connection_.execute("SET wal_sender_timeout = '60s'");
  connection_.execute(
      fmt::format("START_REPLICATION SLOT {} LOGICAL 0/0"
                  " (proto_version '1', messages 'true', publication_names {})",
                  sql::identifier(slot), sql::literal(sql::identifier(publication))));
  socket_ = fcntl(PQsocket(connection_.native()), F_DUPFD_CLOEXEC, 0);
}

ReplicationStream::~ReplicationStream() { close(socket_); }

// The server sends each message by itself. Waking for each one would take a core, so in a flood
// the reader naps once it has caught up.
void ReplicationStream::let_a_flood_gather() {
  if (std::exchange(last_read_bytes_, 0) >= full_read || messages_ < flood_messages) return;
  const auto now = Clock::now();
  const Seconds took = now - std::exchange(counted_since_, now);
  if (took < flood_gap * std::exchange(messages_, 0)) std::this_thread::sleep_for(flood_nap);
}

void ReplicationStream::read(Seconds limit, const std::function<void(std::string_view)>& consume) {
  bool status_due = Clock::now() >= next_status_;
  for (bool first = true;; first = false) {
    char* data = nullptr;
    const int size = PQgetCopyData(connection_.native(), &data, 1);
    const std::unique_ptr<char, decltype(&PQfreemem)> owned(data, PQfreemem);
    if (size == -1) connection_.receive();  // Throws the server's reason, if it gave one.
    if (size < 0) connection_.fail_lost();
    if (size == 0) {
      if (!first) break;
      let_a_flood_gather();
      connection_.await_input(limit);
      continue;
    }
    ++messages_;
    last_read_bytes_ += static_cast<std::size_t>(size);
    pgoutput::FieldReader reader({data, static_cast<std::size_t>(size)});
    const bool keepalive = reader.letter() == 'k';
    received_ = std::max(received_, reader.number<Lsn>());
    reader.bytes(keepalive ? 8 : 16);
    if (keepalive) {
      status_due |= reader.letter() != 0;
    } else {
      consume(reader.rest());
    }
  }
  if (status_due) write_status(0);
  connection_.flush();
}

void ReplicationStream::confirm(Lsn lsn) {
  write_status(lsn);
  // With no flush position on record, the server neither takes this stream for a synchronous
  // standby nor waits for it to confirm before shutting down.
  write_status(0);
  connection_.flush();
}

void ReplicationStream::wake() const { shutdown(socket_, SHUT_RDWR); }

void ReplicationStream::write_status(Lsn confirmed) {
  std::string status = "r";
  for (const Lsn field : {received_, confirmed, Lsn{0}, Lsn{0}}) {
    for (unsigned bits = 64; bits > 0; bits -= 8) status += static_cast<char>(field >> (bits - 8));
  }
  status += '\0';
  if (PQputCopyData(connection_.native(), status.data(), static_cast<int>(status.size())) != 1) {
    connection_.fail_lost();
  }
  next_status_ = after(Seconds(5));
}

}  // namespace ballast::pg
