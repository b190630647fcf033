#pragma once

#include "control/schema_dump.h"

// Objects that are copied to `fresh` get the owners and grants that they have on `model`.
namespace ballast::control {

// Fails with `refused` if `fresh` lacks a role that those name.
void require_roles(pg::Connection& model, pg::Connection& fresh, const DumpScope& scope);

// For the transaction that has created them, outside any savepoint. Warns of what only a superuser
// could do, but fails with `refused` if leaving it out would let a role see more.
void repeat_privileges(pg::Connection& model, pg::Connection& fresh, const DumpScope& scope,
                       const SchemaDump& dump);

}  // namespace ballast::control
