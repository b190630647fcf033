#pragma once

#include <functional>
#include <optional>
#include <string>

#include "pg/connection.h"

namespace ballast::catalog {

inline constexpr Seconds restart_time(20);

// A session on the catalog for work that may outlast it. For one thread at a time.
class Link {
 public:
  explicit Link(std::string url) : url_(std::move(url)) {}

  [[nodiscard]] const std::string& url() const { return url_; }
  // Connects if there is no session, or its loss has been noticed.
  pg::Connection& session();
  // Calls `work`, and does so again for up to `patience` while the catalog is away. So `work` must
  // be safe to repeat.
  void visit(const std::function<void(pg::Connection&)>& work, Seconds patience = restart_time);

 private:
  void drop_session_if_silent();

  std::string url_;
  std::optional<pg::Connection> session_;
};

}  // namespace ballast::catalog
