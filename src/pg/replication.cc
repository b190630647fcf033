#include "pg/replication.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <libpq-fe.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/pgoutput.h"
#include "core/sql_text.h"

namespace ballast::pg {
namespace {

constexpr Seconds flood_gap(40e-6);  // Between messages.
constexpr Seconds flood_window(0.005);
constexpr Seconds flood_nap(0.001);
// With a reader this slow the server's small writes merge in its socket, which nearly halves its
// work.
constexpr Seconds backlog_nap(0.02);
constexpr std::int64_t backlog_age_us = 200'000;

// Of a transaction's first message, by the server's clock.
std::int64_t commit_time_of(std::string_view begin) {
  pgoutput::FieldReader reader(begin);
  reader.bytes(9);
  return reader.number<std::int64_t>();
}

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

// The server sends each message by itself, and waking for each one of a flood would take a core.
bool ReplicationStream::flooded() {
  const auto now = Clock::now();
  if (now - counted_since_ >= flood_window)
    flooded_ = now - std::exchange(counted_since_, now) < flood_gap * std::exchange(messages_, 0);
  return flooded_;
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
      if (flooded()) connection_.let_input_gather(behind_ ? backlog_nap : flood_nap);
      connection_.await_input(limit);
      continue;
    }
    ++messages_;

    pgoutput::FieldReader reader({data, static_cast<std::size_t>(size)});
    const bool keepalive = reader.letter() == 'k';
    received_ = std::max(received_, reader.number<Lsn>());
    if (!keepalive) reader.bytes(8);
    const auto sent_at = reader.number<std::int64_t>();
    if (keepalive) {
      status_due |= reader.letter() != 0;
      continue;
    }
    const std::string_view message = reader.rest();
    if (message.starts_with('B')) committed_at_ = commit_time_of(message);
    behind_ = sent_at - committed_at_ > backlog_age_us;
    consume(message);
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
