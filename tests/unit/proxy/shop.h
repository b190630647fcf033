#pragma once

#include "proxy/sql/schema.h"

namespace ballast::proxy {

// t(k, id, v) and u(id, k) are sharded by k, and r is a reference table.
inline Schema shop_schema() {
  using Kind = Relation::Kind;
  Schema schema;
  schema.relations = {
      {"t", {"public", Kind::sharded, {"k"}, true, {"k", "id", "v"}, {"k", "id", "v"}}},
      {"u", {"public", Kind::sharded, {"k"}, true, {"id", "k"}, {"id", "k"}}},
      {"r", {"public", Kind::reference}}};
  for (const char* name : {"count", "sum", "min", "max", "avg"})
    schema.functions[name] = {true, false, true};
  schema.functions["set_config"] = {};
  return schema;
}

}  // namespace ballast::proxy
