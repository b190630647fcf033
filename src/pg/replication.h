#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "pg/connection.h"
#include "pg/durability.h"

namespace ballast::pg {

// A logical slot read through pgoutput. For one thread at a time, except for wake().
class ReplicationStream {
 public:
  // `connection` must be a replication connection. Starts after what the slot has confirmed.
  ReplicationStream(Connection connection, const std::string& slot, const std::string& publication);

  ~ReplicationStream();
  ReplicationStream(const ReplicationStream&) = delete;
  ReplicationStream& operator=(const ReplicationStream&) = delete;

  // Hands over the pgoutput messages that have arrived, having waited up to `limit` if there were
  // none, and keeps the server from timing out. Call it at least every few seconds.
  void read(Seconds limit, const std::function<void(std::string_view)>& consume);

  // The server need never again send a transaction that committed before `lsn`.
  void confirm(Lsn lsn);

  // Makes read() fail at once, from any thread.
  void wake() const;

  [[nodiscard]] int server_pid() const { return server_pid_; }

 private:
  bool flooded();
  void write_status(Lsn confirmed);

  Connection connection_;
  int socket_ = -1;  // A duplicate, since libpq closes its own whenever the connection fails.
  int server_pid_;
  Lsn received_ = 0;
  Clock::time_point next_status_;
  Clock::time_point counted_since_;
  std::int64_t messages_ = 0;  // Since then.
  bool flooded_ = false;
  std::int64_t committed_at_ = 0;  // Of the transaction being sent.
  bool behind_ = false;
};

}  // namespace ballast::pg
