#include "move/watchers.h"

#include <fmt/core.h>

#include "core/sql_text.h"
#include "move/names.h"
#include "os/fault.h"
#include "shard/fence_triggers.h"

namespace ballast::move {
namespace {

std::string function_prefix(const Job& job) { return fmt::format("watch_{}_", job.move().convoy); }

std::string watcher_sql(const Job& job, const MovingTable& table, std::size_t index,
                        const std::string& action) {
  std::string body = "DECLARE t record; BEGIN";
  for (const auto& [row, absent] : {std::pair("OLD", "INSERT"), std::pair("NEW", "DELETE")}) {
    body += fmt::format(" IF TG_OP <> '{}' THEN t := {}; IF {} THEN {} END IF; END IF;", absent,
                        row, table.in_slice(), action);
  }
  return fmt::format(
      "CREATE OR REPLACE FUNCTION ballast.{0}{1}() RETURNS trigger LANGUAGE plpgsql SECURITY "
      "DEFINER"
      " SET search_path FROM CURRENT SET datestyle FROM CURRENT SET intervalstyle FROM CURRENT"
      " SET timezone FROM CURRENT SET extra_float_digits FROM CURRENT SET lc_monetary FROM CURRENT"
      " SET bytea_output FROM CURRENT AS {2};"
      "CREATE TRIGGER {3} AFTER INSERT OR UPDATE OR DELETE ON {4} FOR EACH ROW"
      " WHEN (current_setting('ballast.mover', true) IS DISTINCT FROM 'on')"
      " EXECUTE FUNCTION ballast.{0}{1}();"
      "ALTER TABLE {4} ENABLE ALWAYS TRIGGER {3}",
      function_prefix(job), index, sql::literal(body + " RETURN NULL; END"),
      queue_trigger(job.move().convoy), table.source().name.sql());
}

}  // namespace

void install_watchers(Job& job, const std::vector<MovingTable>& tables,
                      const std::function<std::string(std::size_t)>& action) {
  for (std::size_t index = 0; index < tables.size(); ++index) {
    shard::alter_gently(job.control(Side::source), tables[index].source().name,
                        watcher_sql(job, tables[index], index, action(index)), job.wait_limit());
    os::fault_point("queue-trigger");
  }
}

void drop_watchers(Job& job) {
  pg::Connection& source = job.control(Side::source);
  const pg::Result functions = source.query(
      "SELECT string_agg(oid::regproc::text, ', ') FROM pg_proc"
      " WHERE pronamespace = 'ballast'::regnamespace AND starts_with(proname, $1)",
      {function_prefix(job)});
  if (functions[0].is_null(0)) return;
  shard::drop_triggers(source, queue_trigger(job.move().convoy), job.wait_limit());
  source.execute("DROP FUNCTION " + functions[0].text(0));
}

}  // namespace ballast::move
