#include "control/furnish_move.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/furnish.h"
#include "control/missing_objects.h"
#include "core/error.h"
#include "core/sql_text.h"
#include "core/whole_tables.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "shard/feeds.h"
#include "shard/fence_triggers.h"

namespace ballast::control {
namespace {

// Each table's creation takes several locks, of which a server has a few thousand.
constexpr std::size_t tables_per_batch = 128;
constexpr Seconds lock_patience(20);

// What one transaction creates.
struct Batch {
  std::vector<std::string> relations;
  std::set<std::string> schemas;
  std::vector<ShardedTable> whole_tables;
};

// A bucket's tables may refer to each other, and so stay together.
std::vector<Batch> batches_of(std::vector<ShardedTable> tables) {
  std::erase_if(tables, [](const ShardedTable& table) { return !table.position; });
  std::ranges::stable_sort(tables, {}, &ShardedTable::position);
  std::vector<Batch> batches;
  for (const ShardedTable& table : tables) {
    if (batches.empty() || (batches.back().relations.size() >= tables_per_batch &&
                            batches.back().whole_tables.back().position != table.position)) {
      batches.emplace_back();
    }
    batches.back().relations.push_back(table.name.sql());
    batches.back().whole_tables.push_back(table);
    if (has_own_schema(table)) batches.back().schemas.insert(sql::identifier(table.name.schema));
  }
  return batches;
}

// Partitions come after their own indexes, which the parent then adopts.
void attach_and_continue(const DumpScope& scope, pg::Connection& source, pg::Connection& target) {
  std::string statements = "SELECT;";
  std::set<std::string> sequences;
  for (const pg::Row row : source.query(R"(
      SELECT c.oid::regclass, c.relkind = 'S', i.inhparent::regclass, pg_get_expr(c.relpartbound, c.oid)
      FROM unnest($1::text[]) id JOIN pg_class c
        ON (c.tableoid, c.oid) = (split_part(id, ' ', 1)::oid, split_part(id, ' ', 2)::oid)
      LEFT JOIN pg_inherits i ON i.inhrelid = c.oid
      WHERE c.relkind = 'S' OR c.relpartbound IS NOT NULL)",
                                        {sql::array(scope.objects)})) {
    if (row.boolean(1)) {
      sequences.insert(row.text(0));
    } else {
      statements += fmt::format("ALTER TABLE {} ATTACH PARTITION {} {};", row.view(2), row.view(0),
                                row.view(3));
    }
  }
  for (const shard::Sequence& sequence : shard::describe_sequences(source, sequences)) {
    statements += fmt::format("SELECT setval({}, {}, {});", sql::literal(sequence.name),
                              sequence.last_value, sequence.called);
  }
  target.execute(statements);
}

// Says whether anything was missing.
bool try_to_create(const Batch& batch, pg::Connection& source, pg::Connection& target) {
  pg::Transaction transaction(target);
  // Only a key to a table in use can wait after this, and writers would queue behind it.
  target.execute(
      "SELECT pg_advisory_xact_lock(hashtextextended('ballast furnishing', 0));"
      "SET LOCAL lock_timeout = '100ms'");
  const DumpScope scope{missing_objects(source, target, batch.relations, batch.schemas), true};
  if (scope.objects.empty()) return false;
  copy_schema(source, target, scope);
  attach_and_continue(scope, source, target);
  shard::fence_new_tables(target, shard::unfenced(target, batch.whole_tables));
  os::fault_point("furnish.created");
  transaction.commit();
  return true;
}

bool create(const Batch& batch, pg::Connection& source, pg::Connection& target) {
  for (const auto deadline = after(lock_patience);; os::sleep_for(Seconds(0.5))) {
    try {
      return try_to_create(batch, source, target);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::timed_out || !target.is_open() || Clock::now() >= deadline)
        throw;
    }
  }
}

}  // namespace

void furnish_move(const Fleet& fleet, const Slice& slice, pg::Connection& source,
                  pg::Connection& target) {
  const std::vector<ShardedTable> tables = tables_in(fleet, slice);
  std::vector<Batch> batches = batches_of(tables);
  const std::vector<std::string> partitions = missing_partitions(source, target, tables);
  for (std::size_t index = 0; index < partitions.size(); ++index) {
    if (index % tables_per_batch == 0) batches.emplace_back();
    batches.back().relations.push_back(partitions[index]);
  }
  bool created = false;
  for (const Batch& batch : batches) created = create(batch, source, target) || created;
  if (!created) return;
  // A new partition inherits all of the fence but its trigger on TRUNCATE.
  shard::install_fence(target, tables);
  log::info("created the tables that {} lacked, as {} has them", target.label(), source.label());
}

}  // namespace ballast::control
