#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "proxy/sql/schema.h"
#include "router/router.h"

namespace ballast::proxy {

// Reads the tables and functions of the first shard that answers. Safe from any thread.
class SchemaSource {
 public:
  // Fails unless a shard answers.
  explicit SchemaSource(router::Router& router);

  // Waits for a server. If none answers, what is known stays.
  void refresh();

  [[nodiscard]] std::shared_ptr<const Schema> schema() const;
  [[nodiscard]] bool is_latest(const Schema* schema) const { return latest_ == schema; }

 private:
  void load();

  router::Router& router_;
  std::mutex loading_;
  std::optional<pg::Connection> connection_;
  std::string digest_;

  mutable std::mutex mutex_;
  std::shared_ptr<const Schema> schema_;
  std::atomic<const Schema*> latest_ = nullptr;
};

}  // namespace ballast::proxy
