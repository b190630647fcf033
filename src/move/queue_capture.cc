#include "move/queue_capture.h"

#include <fmt/core.h>

#include "core/sql_text.h"
#include "core/text.h"
#include "move/names.h"
#include "move/settings.h"
#include "os/fault.h"
#include "pg/cursor.h"
#include "shard/fence_triggers.h"

namespace ballast::move {
namespace {

std::string queue_name(const Job& job) { return fmt::format("ballast.queue_{}", job.move().id); }

// The queue is bounded even with no worker: when full it stops, and sets the sequence NAME_full.
std::string trigger_sql(const Job& job, const MovingTable& table, std::size_t index) {
  const std::string queue = queue_name(job);
  std::string body = fmt::format(
      "DECLARE t record; BEGIN IF pg_relation_size('{0}') > {1} THEN"
      " PERFORM setval('{0}_full', 1); RETURN NULL; END IF;",
      queue, job.settings().bytes(setting::wal_budget));
  std::vector<std::string> values;
  for (const shard::Column& column : table.identity()) {
    values.push_back(fmt::format("format('%s', t.{})", sql::identifier(column.name)));
  }
  for (const auto& [row, absent] : {std::pair("OLD", "INSERT"), std::pair("NEW", "DELETE")}) {
    body += fmt::format(
        " IF TG_OP <> '{}' THEN t := {}; IF {} THEN"
        " INSERT INTO {} (part, identity) VALUES ({}, ARRAY[{}]); END IF; END IF;",
        absent, row, table.in_slice(), queue, index, join(values, ", "));
  }
  return fmt::format(
      "CREATE OR REPLACE FUNCTION {0}_{1}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER"
      " SET search_path FROM CURRENT SET datestyle FROM CURRENT SET intervalstyle FROM CURRENT"
      " SET timezone FROM CURRENT SET extra_float_digits FROM CURRENT SET lc_monetary FROM CURRENT"
      " AS {2};"
      "CREATE TRIGGER {3} AFTER INSERT OR UPDATE OR DELETE ON {4} FOR EACH ROW"
      " WHEN (current_setting('ballast.mover', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION "
      "{0}_{1}();"
      "ALTER TABLE {4} ENABLE ALWAYS TRIGGER {3}",
      queue, index, sql::literal(body + " RETURN NULL; END"), queue_trigger(job.move().id),
      table.source().name.sql());
}

class QueueCapture : public Capture {
 public:
  QueueCapture(const Job& job, std::size_t tables)
      : queue_(queue_name(job)),
        tables_(tables),
        budget_(job.settings().bytes(setting::dirty_budget)) {}

  void collect(pg::Connection& /*control*/, pg::Connection& reader,
               const Snapshot& /*snapshot*/) override {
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
        const std::vector<std::string> values = row->array(1);
        changes.rows.at(table).add(std::vector<std::string_view>(values.begin(), values.end()));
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
  // Each trigger waits for its table's open writers, so none of them goes unseen.
  for (std::size_t index = 0; index < tables.size(); ++index) {
    shard::alter_gently(control, tables[index].source().name,
                        trigger_sql(job, tables[index], index), job.wait_limit());
    os::fault_point("queue-trigger");
  }
  return std::make_unique<QueueCapture>(job, tables.size());
}

std::unique_ptr<Capture> resume_queue(Job& job, const std::vector<MovingTable>& tables) {
  const pg::Result usable = job.control(Side::source)
                                .query(
                                    "SELECT FROM to_regclass($1) flag WHERE flag IS NOT NULL AND "
                                    "pg_sequence_last_value(flag) IS NULL",
                                    {queue_name(job) + "_full"});
  if (usable.empty()) return nullptr;
  return std::make_unique<QueueCapture>(job, tables.size());
}

void drop_queue(Job& job) {
  pg::Connection& control = job.control(Side::source);
  if (control.query("SELECT to_regclass($1)", {queue_name(job)})[0].is_null(0)) return;
  shard::drop_triggers(control, queue_trigger(job.move().id), job.wait_limit());
  std::string statements;
  for (std::size_t index = 0; index < job.fleet().tables.size(); ++index) {
    statements += fmt::format("DROP FUNCTION IF EXISTS {}_{};", queue_name(job), index);
  }
  control.execute(statements + "DROP TABLE " + queue_name(job));
}

}  // namespace ballast::move
