#include "move/queue_capture.h"

#include <fmt/core.h>

#include "core/sql_text.h"
#include "core/text.h"
#include "move/settings.h"
#include "move/watchers.h"
#include "pg/cursor.h"

namespace ballast::move {
namespace {

std::string queue_name(const Job& job) {
  return fmt::format("ballast.queue_{}", job.move().convoy);
}

// The queue is bounded even with no worker: when full it stops, and sets the sequence NAME_full.
std::string enqueue_sql(const Job& job, const MovingTable& table, std::size_t index) {
  return fmt::format(
      "IF pg_relation_size('{0}') > {1} THEN PERFORM setval('{0}_full', 1);"
      " ELSE INSERT INTO {0} (part, identity) VALUES ({2}, {3}); END IF;",
      queue_name(job), job.settings().bytes(setting::wal_budget), index, table.identity_array());
}

class QueueCapture : public Capture {
 public:
  explicit QueueCapture(const Job& job)
      : queue_(queue_name(job)),
        tables_(job.tables().size()),
        budget_(job.settings().bytes(setting::dirty_budget)) {}

  void collect(Job& /*job*/, const std::string& /*marker*/, pg::Connection& reader,
               const Snapshot& /*snapshot*/, const std::function<void()>& /*meanwhile*/) override {
    Changes& changes = pending();
    changes.rows.resize(tables_);
    if (!reader.execute(fmt::format("SELECT pg_sequence_last_value('{}_full')", queue_))[0].is_null(
            0))
      throw Restart("the queue of changes filled up");
    pg::Cursor queued(reader, "", "SELECT part, identity FROM " + queue_);
    std::int64_t bytes = 0;
    while (const auto row = queued.next()) {
      const auto table = static_cast<std::size_t>(row->integer(0));
      bytes += std::ssize(row->view(1)) + 8;
      if (bytes > budget_) {
        changes.lost.insert(table);
      } else {
        changes.rows.at(table).add(row->array(1));
      }
    }
  }

  [[nodiscard]] pg::Lsn position() const override { return 0; }

  std::int64_t confirm(pg::Connection& reader) override {
    // Under the round's snapshot, this deletes just the rows that collect() read.
    return reader
        .execute(fmt::format(" DELETE FROM {0}; SELECT pg_relation_size('{0}')", queue_))[0]
        .integer(0);
  }

  void forget(pg::Connection& reader, const std::set<std::size_t>& tables) override {
    for (const std::size_t table : tables) {
      reader.execute(fmt::format("DELETE FROM {} WHERE part = {}", queue_, table));
    }
  }

  // It keeps nothing of its own, so each attempt looks at the queue again.
  [[nodiscard]] bool follows_on(pg::Lsn /*applied*/) const override { return false; }

 private:
  std::string queue_;
  std::size_t tables_;
  std::int64_t budget_;
};

}  // namespace

std::unique_ptr<Capture> start_queue(Job& job, const std::vector<MovingTable>& tables) {
  pg::Connection& control = job.control(Side::source);
  control.execute(fmt::format(
      "CREATE TABLE {0} (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, part integer NOT NULL,"
      " identity text[] NOT NULL) WITH (autovacuum_vacuum_scale_factor = 0);"
      "CREATE SEQUENCE {0}_full OWNED BY {0}.id",
      queue_name(job)));
  install_watchers(job, tables,
                   [&](std::size_t index) { return enqueue_sql(job, tables[index], index); });
  return std::make_unique<QueueCapture>(job);
}

std::unique_ptr<Capture> resume_queue(Job& job) {
  const pg::Result usable = job.control(Side::source)
                                .query(
                                    "SELECT FROM to_regclass($1) flag WHERE flag IS NOT NULL AND "
                                    "pg_sequence_last_value(flag) IS NULL",
                                    {queue_name(job) + "_full"});
  if (usable.empty()) return nullptr;
  return std::make_unique<QueueCapture>(job);
}

void drop_queue(Job& job) {
  job.control(Side::source).execute("DROP TABLE IF EXISTS " + queue_name(job));
}

}  // namespace ballast::move
