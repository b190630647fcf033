#pragma once

#include <memory>
#include <string>

namespace httplib {
class Server;
}
namespace ballast::control {
class Service;
}

namespace ballast::web {

// The dashboard, its API and /metrics. A request that changes anything needs the token, and so
// does every request unless both the listener and the name that the client used are loopback.
class Server {
 public:
  // Takes the port, or any free one for zero. Fails with `invalid`.
  Server(const std::string& host, int port, std::string token);
  ~Server();

  [[nodiscard]] int port() const { return port_; }

  // Answers until the process is interrupted.
  void run(control::Service& service);

 private:
  std::unique_ptr<httplib::Server> http_;
  std::string token_;
  bool loopback_;
  int port_;
};

}  // namespace ballast::web
