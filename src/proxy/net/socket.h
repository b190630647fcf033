#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proxy/net/loop.h"

struct ssl_st;

namespace ballast::proxy {

// Buffered, non-blocking I/O on a descriptor. Input is read only on
// demand, so a slow consumer holds its producer back.
class Socket {
 public:
  enum class Ownership : std::uint8_t { closes, borrows };

  Socket(Loop& loop, int descriptor, Ownership ownership, ssl_st* tls = nullptr);
  ~Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }
  void use_tls(ssl_st* tls) { tls_ = tls; }
  // Who is woken when anything happens here.
  void set_waiter(Waiter* waiter) { waiter_ = waiter; }

  // Reads what has arrived, and says whether there was any. It ends the life of views of input().
  bool receive();
  [[nodiscard]] std::string_view input() const {
    return std::string_view(input_).substr(consumed_);
  }
  void consume(std::size_t bytes) { consumed_ += bytes; }
  void put_back(std::size_t bytes) { consumed_ -= bytes; }

  // Append to it, then call send(). A small amount leaves with the other sockets' at the end of the
  // loop's turn, and the loop also sends whatever does not fit at once.
  [[nodiscard]] std::string& output() { return output_; }
  void send();
  void send_now();
  [[nodiscard]] std::size_t unsent() const { return output_.size() - sent_; }

  // Nothing more will be received.
  [[nodiscard]] bool ended() const { return ended_; }
  // The peer has closed its end, perhaps after sending something that is still unread.
  [[nodiscard]] bool hung_up() const { return hung_up_; }
  // Nothing more can be sent.
  [[nodiscard]] bool broken() const { return broken_; }

 private:
  friend class BatchSender;
  friend class Loop;

  static constexpr std::size_t small_output = std::size_t{16} * 1024;

  [[nodiscard]] std::string_view plain_output() const {
    return tls_ == nullptr ? std::string_view(output_).substr(sent_) : std::string_view();
  }
  void mark_sent(std::size_t bytes) { sent_ += bytes; }
  void handle(std::uint32_t events);
  [[nodiscard]] bool would_block(long result) const;

  Loop& loop_;
  int descriptor_;
  Ownership ownership_;
  ssl_st* tls_;
  Waiter* waiter_ = nullptr;
  std::string input_;
  std::string output_;
  std::size_t consumed_ = 0;
  std::size_t sent_ = 0;
  bool queued_ = false;
  bool readable_ = true;
  bool hung_up_ = false;
  bool ended_ = false;
  bool broken_ = false;
};

// Empties a buffer, and gives its memory back if it has grown large.
void recycle(std::string& buffer);

}  // namespace ballast::proxy
