#include "proxy/net/socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <utility>

namespace ballast::proxy {
namespace {

constexpr std::size_t read_size = std::size_t{64} * 1024;
constexpr std::size_t kept_capacity = std::size_t{16} * 1024;

}  // namespace

void recycle(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > kept_capacity) buffer.shrink_to_fit();
}

Socket::Socket(Loop& loop, int descriptor, Ownership ownership, ssl_st* tls)
    : loop_(loop), descriptor_(descriptor), ownership_(ownership), tls_(tls) {
  loop_.watch(*this);
}

Socket::~Socket() {
  if (queued_) std::erase(loop_.to_send_, this);
  loop_.forget(*this);
  if (ownership_ == Ownership::closes) close(descriptor_);
}

void Socket::handle(std::uint32_t events) {
  if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) hung_up_ = true;
  if ((events & EPOLLIN) != 0 || hung_up_) readable_ = true;
  if (unsent() > 0 && !queued_) send_now();
  if (waiter_ != nullptr) waiter_->wake();
}

bool Socket::would_block(long result) const {
  if (tls_ == nullptr) return result < 0 && errno == EAGAIN;
  const int error = SSL_get_error(tls_, static_cast<int>(result));
  ERR_clear_error();
  return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

bool Socket::receive() {
  if (consumed_ == input_.size()) {
    recycle(input_);
  } else {
    input_.erase(0, consumed_);
  }
  consumed_ = 0;
  if (!readable_ || ended_) return false;
  std::array<char, read_size> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const long count = tls_ != nullptr ? SSL_read(tls_, bytes.data(), bytes.size())
                                     : recv(descriptor_, bytes.data(), bytes.size(), 0);
  if (count <= 0) {
    readable_ = false;
    ended_ = !would_block(count);
    return false;
  }
  input_.append(bytes.data(), count);
  // A short read has emptied the kernel's buffer, which saves asking again.
  readable_ = tls_ != nullptr || hung_up_ || static_cast<std::size_t>(count) == bytes.size();
  return true;
}

void Socket::send() {
  if (unsent() > small_output) {
    send_now();
  } else if (unsent() > 0 && !std::exchange(queued_, true)) {
    loop_.to_send_.push_back(this);
  }
}

void Socket::send_now() {
  while (unsent() > 0 && !broken_) {
    const char* const next = output_.data() + sent_;
    const long count = tls_ != nullptr
                           ? SSL_write(tls_, next, static_cast<int>(std::min(unsent(), read_size)))
                           : ::send(descriptor_, next, unsent(), MSG_NOSIGNAL);
    if (count > 0) {
      sent_ += count;
    } else if (would_block(count)) {
      if (sent_ > unsent()) output_.erase(0, std::exchange(sent_, 0));
      return;
    } else {
      broken_ = true;
    }
  }
  recycle(output_);
  sent_ = 0;
}

}  // namespace ballast::proxy
