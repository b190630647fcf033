#pragma once

#include <optional>

#include "proxy/copy_in.h"
#include "proxy/scatter.h"

namespace ballast::proxy {

// Answers a request that is not simply passed to one server: a BEGIN that waits for its shard,
// hints, statements that servers have parsed before, and at most one scatter or COPY among them.
class LocalAnswer {
 public:
  [[nodiscard]] static bool possible(const Request& request, const Placement& placement,
                                     const Transaction& transaction);

  LocalAnswer(Client& client, Transaction& transaction, const router::View& view, Request& request,
              const Placement& placement);

  // Gives the refusal, having answered nothing, if the request must be placed again.
  Task<std::optional<Error>> run();
  // The step that it has come to.
  [[nodiscard]] std::size_t step() const { return step_; }

 private:
  Task<std::optional<Error>> answer();
  Task<> answer_step(const Step& step);
  Task<> carry_out(const Statement& statement, const Command& command, std::size_t most_rows);

  Client& client_;
  Transaction& transaction_;
  const router::View& view_;
  Request& request_;
  const Placement& placement_;
  const Call* special_;
  std::optional<Scatter> scatter_;
  std::optional<CopyIn> copy_;
  std::size_t step_ = 0;
};

}  // namespace ballast::proxy
