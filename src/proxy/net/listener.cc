#include "proxy/net/listener.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <system_error>

#include "core/error.h"

namespace ballast::proxy {
namespace {

void turn_on(int descriptor, int level, int option) {
  const int on = 1;
  setsockopt(descriptor, level, option, &on, sizeof on);
}

// The numeric host and the port that a socket is bound to.
std::pair<std::string, int> name_of(int descriptor) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getsockname(descriptor, address, &size);
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), std::stoi(port.data())};
}

}  // namespace

Listener::Listener(const std::string& host, const std::string& port) {
  const auto fail = [&](const std::string& reason) {
    close();
    throw Error(ErrorKind::invalid,
                fmt::format("could not listen on {}:{}: {}", host, port, reason), "",
                "Give --listen another HOST:PORT.");
  };
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int problem = getaddrinfo(host.c_str(), port.c_str(), &wanted, &found))
    fail(gai_strerror(problem));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
  int problem = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    const int descriptor =
        socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    // Accepted sockets inherit the last two.
    turn_on(descriptor, SOL_SOCKET, SO_REUSEADDR);
    turn_on(descriptor, SOL_SOCKET, SO_KEEPALIVE);
    turn_on(descriptor, IPPROTO_TCP, TCP_NODELAY);
    if (bind(descriptor, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(descriptor, SOMAXCONN) != 0) {
      problem = errno;
      ::close(descriptor);
      if (problem == EADDRINUSE) fail(std::generic_category().message(problem));
      continue;
    }
    descriptors_.push_back(descriptor);
    const auto [bound_host, bound_port] = name_of(descriptor);
    loopback_only_ &= bound_host.starts_with("127.") || bound_host == "::1";
    port_ = bound_port;
  }
  if (descriptors_.empty()) fail(std::generic_category().message(problem));
}

std::optional<int> Listener::accept(Seconds limit) {
  std::vector<pollfd> waiting;
  for (const int descriptor : descriptors_) {
    const int accepted = accept4(descriptor, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (accepted >= 0) return accepted;
    // Out of descriptors, the connection stays in the queue, and poll() would return at once.
    if (errno == EAGAIN) waiting.push_back({descriptor, POLLIN, 0});
  }
  poll(waiting.data(), waiting.size(), static_cast<int>(whole_milliseconds(limit)));
  return std::nullopt;
}

void Listener::close() {
  for (const int descriptor : descriptors_) ::close(descriptor);
  descriptors_.clear();
}

}  // namespace ballast::proxy
