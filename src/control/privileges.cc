#include "control/privileges.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"
#include "os/log.h"
#include "pg/attempt.h"

namespace ballast::control {
namespace {

// Who owns, or has been granted, each of the application's objects in a scope.
constexpr std::string_view role_uses_sql = R"(
  pg_shdepend d JOIN pg_roles r ON r.oid = d.refobjid,
  pg_identify_object(d.classid, d.objid, 0) o
  WHERE d.dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND d.refclassid = 'pg_authid'::regclass AND coalesce(o.schema, o.identity) <> 'ballast'
    AND coalesce(o.schema, o.identity) !~ '^(pg_|ballast_twin_)'
    AND (d.classid::text || ' ' || d.objid::text = ANY ($1::text[])) = $2
    AND NOT EXISTS (SELECT FROM pg_depend e
                    WHERE (e.classid, e.objid) = (d.classid, d.objid) AND e.deptype = 'e'))";

// A statement for each object of another role, and that role if the object lends its owner's
// rights. A superuser's would only lend fewer.
pg::Result ownership_statements(pg::Connection& model, const DumpScope& scope) {
  return model.query(fmt::format(R"(
        SELECT format('ALTER %s %s OWNER TO %I', replace(replace(o.type, 'composite ', ''), ' object', ''),
                      o.identity, r.rolname),
          CASE WHEN NOT r.rolsuper AND (o.type ~ 'view' OR EXISTS (SELECT FROM pg_proc p
            WHERE (p.tableoid, p.oid) = (d.classid, d.objid) AND p.prosecdef)) THEN quote_ident(r.rolname) END,
          o.type || ' ' || o.identity
        FROM {} AND d.deptype = 'o' AND r.rolname <> current_user
          AND o.type IN ('schema', 'table', 'view', 'materialized view', 'foreign table', 'sequence',
                         'function', 'procedure', 'aggregate', 'type', 'collation', 'statistics object')
        ORDER BY o.type <> 'schema', o.type = 'sequence')",
                                 role_uses_sql),
                     {sql::array(scope.objects), scope.only});
}

void leave_to_superuser(const Error& refusal, const std::string& statement) {
  log::warning("{}; if the application needs it, have a superuser run: {};", refusal.what(),
               statement);
}

void give_to_owners(pg::Connection& fresh, const pg::Result& ownership) {
  for (const pg::Row row : ownership) {
    const std::optional<Error> refusal = pg::attempt(fresh, row.text(0));
    if (!refusal) continue;
    if (!row.is_null(1)) {
      throw Error(
          ErrorKind::refused,
          fmt::format("could not give {} on {} to role {}", row.view(2), fresh.label(),
                      row.view(1)),
          fmt::format("{}. Its users would get the rights of ballast's role. Nothing has changed.",
                      refusal->what()),
          fmt::format("Make ballast's role a member of {0} there, and let {0} create in that "
                      "schema. Or create the tables there yourself.",
                      row.view(1)));
    }
    leave_to_superuser(*refusal, row.text(0));
  }
}

// A dump does not undo what ALTER DEFAULT PRIVILEGES gave to the objects of this transaction.
constexpr const char* default_grants_sql = R"(
  SELECT DISTINCT format('REVOKE ALL ON %s %s FROM %s', kind, (pg_identify_object(classid, objid, 0)).identity,
                         CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
  FROM pg_depend d, LATERAL (
    SELECT 'TABLE', relacl, acldefault('r', relowner) FROM pg_class c WHERE (c.tableoid, c.oid) = (classid, objid)
    UNION ALL
    SELECT 'ROUTINE', proacl, acldefault('f', proowner) FROM pg_proc p WHERE (p.tableoid, p.oid) = (classid, objid)
  ) o(kind, acl, usual), aclexplode(acl)
  WHERE d.xmin = pg_current_xact_id()::xid AND d.refclassid = 'pg_namespace'::regclass
    AND grantee NOT IN (SELECT u.grantee FROM aclexplode(usual) u)
    AND NOT EXISTS (SELECT FROM pg_depend e WHERE (e.classid, e.objid) = (d.classid, d.objid) AND e.deptype = 'e'))";

}  // namespace

// What ballast's role owns on one shard, its role on the other owns, whatever their names.
void require_roles(pg::Connection& model, pg::Connection& fresh, const DumpScope& scope) {
  const std::vector<std::string> used =
      model
          .query(fmt::format("SELECT DISTINCT r.rolname FROM {} AND r.rolname <> current_user"
                             " AND o.type NOT IN ('publication', 'subscription', 'large object')",
                             role_uses_sql),
                 {sql::array(scope.objects), scope.only})
          .column(0);
  const std::vector<std::string> missing =
      fresh
          .query(
              "SELECT quote_ident(name) FROM unnest($1::name[]) name"
              " WHERE name NOT IN (SELECT rolname FROM pg_roles) ORDER BY 1",
              {sql::array(used)})
          .column(0);
  if (missing.empty()) return;
  throw Error(
      ErrorKind::refused,
      fmt::format("the server of {} lacks roles that the application's tables name", fresh.label()),
      fmt::format("It has no role {}.", join(missing, ", ")),
      "Create them there first; \"pg_dumpall --roles-only\" prints the statements.");
}

void repeat_privileges(pg::Connection& model, pg::Connection& fresh, const DumpScope& scope,
                       const SchemaDump& dump) {
  const std::vector<std::string> revocations = fresh.execute(default_grants_sql).column(0);
  if (!revocations.empty()) fresh.execute(join(revocations, ";"));
  // Grants first: a new owner needs CREATE on the schema, and takes the grants over.
  for (const std::string& statement : dump.optional) {
    if (const auto refusal = pg::attempt(fresh, statement)) leave_to_superuser(*refusal, statement);
  }
  give_to_owners(fresh, ownership_statements(model, scope));
}

}  // namespace ballast::control
