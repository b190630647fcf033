#include "proxy/net/batch_sender.h"

#include <liburing.h>
#include <sys/socket.h>

#include <system_error>
#include <utility>

#include "proxy/net/socket.h"

namespace ballast::proxy {
namespace {

constexpr unsigned most_sends = 256;

}  // namespace

BatchSender::BatchSender() : ring_(std::make_unique<io_uring>()) {
  // The flag came with Linux 5.18, which also completes such sends without waiting.
  if (io_uring_queue_init(most_sends, ring_.get(), IORING_SETUP_SUBMIT_ALL) != 0) ring_.reset();
}

BatchSender::~BatchSender() {
  if (ring_) io_uring_queue_exit(ring_.get());
}

void BatchSender::send(const std::vector<Socket*>& sockets) {
  if (!ring_ || sockets.size() < 2) return;
  int queued = 0;
  for (Socket* const socket : sockets) {
    const std::string_view bytes = socket->plain_output();
    io_uring_sqe* const entry = bytes.empty() ? nullptr : io_uring_get_sqe(ring_.get());
    if (entry == nullptr) continue;
    io_uring_prep_send(entry, socket->descriptor(), bytes.data(), bytes.size(),
                       MSG_DONTWAIT | MSG_NOSIGNAL);
    io_uring_sqe_set_data(entry, socket);
    ++queued;
  }
  const int submitted = io_uring_submit(ring_.get());
  for (int left = submitted; left > 0;) {
    io_uring_cqe* done = nullptr;
    const int problem = -io_uring_wait_cqe(ring_.get(), &done);
    if (problem == EINTR) continue;
    if (problem != 0)
      throw std::system_error(problem, std::generic_category(), "io_uring_wait_cqe");
    if (done->res > 0) static_cast<Socket*>(io_uring_cqe_get_data(done))->mark_sent(done->res);
    io_uring_cqe_seen(ring_.get(), done);
    --left;
  }
  // Entries that are left in the ring would be sent a second time.
  if (submitted != queued) io_uring_queue_exit(std::exchange(ring_, nullptr).get());
}

}  // namespace ballast::proxy
