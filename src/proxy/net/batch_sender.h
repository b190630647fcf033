#pragma once

#include <memory>
#include <vector>

struct io_uring;  // NOLINT(readability-identifier-naming): liburing's name.

namespace ballast::proxy {

class Socket;

// Sends on many sockets in one system call. Each plain send() wakes a process that may take the
// core, after which the proxy finds its caches cold. Where the kernel or a container forbids
// io_uring, it does nothing.
class BatchSender {
 public:
  BatchSender();
  ~BatchSender();

  // Whatever it leaves unsent is the caller's to send.
  void send(const std::vector<Socket*>& sockets);

 private:
  std::unique_ptr<io_uring> ring_;
};

}  // namespace ballast::proxy
