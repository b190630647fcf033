#include "shard/lock_table.h"

#include <cmath>

#include "core/sql_text.h"

namespace ballast::shard {

double sessions_in_lock_table(pg::Connection& shard, std::span<const Table> tables) {
  constexpr std::size_t few_leaves = 100;
  std::vector<std::string> leaves;
  for (const Table& table : tables) {
    for (const Leaf& leaf : table.leaves) leaves.push_back(std::to_string(leaf.oid));
  }
  if (leaves.size() < few_leaves) return HUGE_VAL;
  // The table has room for two holders of each lock that the server's processes are allowed.
  return shard
      .query(R"(
    SELECT 2.0 * current_setting('max_locks_per_transaction')::int * sum(setting::int)
      / (SELECT cardinality($1::oid[]) + count(*) FROM pg_index WHERE indrelid = ANY ($1))
    FROM pg_settings WHERE name IN ('max_connections', 'max_prepared_transactions',
      'autovacuum_max_workers', 'max_worker_processes', 'max_wal_senders'))",
             {sql::array(leaves)})[0]
      .real(0);
}

}  // namespace ballast::shard
