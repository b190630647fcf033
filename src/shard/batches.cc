#include "shard/batches.h"

namespace ballast::shard {

std::vector<pg::Result> execute_in_batches(pg::Connection& connection,
                                           const std::vector<std::string>& statements) {
  constexpr std::size_t batch_size = 100;
  std::vector<pg::Result> results;
  std::string batch;
  for (std::size_t index = 0; index < statements.size(); ++index) {
    batch += statements[index] + ";";
    if ((index + 1) % batch_size != 0 && index + 1 < statements.size()) continue;
    for (pg::Result& result : connection.execute_all(batch)) results.push_back(std::move(result));
    batch.clear();
  }
  return results;
}

}  // namespace ballast::shard
