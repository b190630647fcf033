#include "proxy/sql/scatter_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "proxy/sql/key_finder.h"
#include "proxy/wire/message.h"

namespace ballast::proxy {
namespace {

[[noreturn]] void give_up(const std::string& why) { throw sql_error("0A000", why); }

void find_clauses(const Sql& shape, TokenRange all, ScatterPlan& plan, TokenRange& order) {
  const std::uint32_t from = shape.find(all, {"from"});
  const std::uint32_t paging = shape.find({from, all.end}, {"limit", "offset", "fetch"});
  const std::uint32_t sort = shape.find({from, paging}, {"order"});
  const std::uint32_t group = shape.find({from, sort}, {"group"});
  const std::uint32_t where = shape.find({from, group}, {"where"});
  plan.targets = {all.first + (shape.is(all.first + 1, "all") ? 2 : 1), from};
  plan.from = {std::min(from + 1, where), where};
  plan.where = {std::min(where + 1, group), group};
  plan.grouping = {group, sort};
  order = {std::min(sort + 2, paging), paging};
  plan.paging = {paging, all.end};
  if (!shape.is(all.first, "select") || (plan.targets.empty() && sort != all.end) ||
      plan.from.empty()) {
    give_up("It is not a plain SELECT ... FROM.");
  }
}

void plan_order(const Sql& shape, Node select, TokenRange rest, ScatterPlan& plan) {
  for (const Node item : select["sortClause"].items()) {
    const Node sort = item.inner();
    if (sort["useOp"]) give_up("It sorts with USING.");
    const std::uint32_t end = shape.find(rest, {","});
    const std::uint32_t suffix = (sort["sortby_dir"].text() == "SORTBY_DEFAULT" ? 0 : 1) +
                                 (sort["sortby_nulls"].text() == "SORTBY_NULLS_DEFAULT" ? 0 : 2);
    if (rest.first + suffix >= end) give_up("It is not a plain SELECT ... FROM.");
    ScatterPlan::Order& order = plan.order.emplace_back();
    order.expression = {rest.first, end - suffix};
    order.direction = shape.at(TokenRange{end - suffix, end});
    const Node key = sort["node"];
    if (key["A_Const"] || key["ColumnRef"]["fields"].items().size() == 1) {
      order.bare = token_of(shape, key.inner());
    }
    rest.first = std::min(end + 1, rest.end);
  }
}

TokenRange plan_count(const Sql& shape, Node count) {
  if (!count || count["A_Const"]["isnull"].flag()) return {};
  const Node cast = count["TypeCast"];
  const Node value = cast ? cast["arg"] : count;
  const auto found = constant(shape, value);
  if (!found || found->negated) give_up("Its LIMIT or OFFSET is not a number or a parameter.");
  const std::uint32_t token = token_of(shape, value.inner());
  return {token, token + 1};
}

void plan_aggregate(const Sql& shape, const KeyFinder::Call& call, ScatterPlan& plan) {
  const std::vector<std::string_view> names = call.node["funcname"].names();
  const std::string name(names.back());
  if ((name != "count" && name != "sum" && name != "min" && name != "max" && name != "avg") ||
      (names.size() > 1 && names[0] != "pg_catalog")) {
    give_up(fmt::format("Only count, sum, min, max and avg are gathered, not {}().", name));
  }
  if (call.node["agg_distinct"].flag()) give_up(fmt::format("It has {}(DISTINCT ...).", name));
  const std::uint32_t first = token_of(shape, call.node);
  const auto open = static_cast<std::uint32_t>(first + 2 * names.size() - 1);
  std::uint32_t end = shape.skip(open);
  if (call.node["agg_filter"]) end = shape.skip(end + 1);
  if (end > plan.targets.end) give_up("It has an aggregate outside its select list.");
  plan.aggregates.push_back({name, {first, end}, {open, end}});
}

const KeyFinder::Use& find_anchor(const KeyFinder& finder, bool grouped) {
  for (std::size_t index = 0; index < finder.uses().size(); ++index) {
    const KeyFinder::Use& use = finder.uses()[index];
    // Rows without a key may be on several shards, and would form one group.
    if (grouped && (finder.grouped_use() != index || !use.relation->key_not_null)) continue;
    if (use.outermost && !use.nullable && finder.ties_all(index)) return use;
  }
  give_up(grouped ? "It has GROUP BY, and its groups may span shards."
                  : "Its joins or subqueries may combine rows of different shards.");
}

ScatterPlan plan_for(const Sql& shape, Node select, const KeyFinder& finder,
                     const Command& command) {
  const bool grouped = static_cast<bool>(select["groupClause"]);
  if (select["larg"]) give_up("It has UNION, INTERSECT or EXCEPT.");
  if (select["withClause"]) give_up("It has WITH.");
  if (select["distinctClause"]) give_up("It has DISTINCT.");
  if (select["windowClause"]) give_up("It has WINDOW.");
  if (select["havingClause"] && !grouped) give_up("It has HAVING.");
  if (select["limitOption"].text() == "LIMIT_OPTION_WITH_TIES") give_up("It has WITH TIES.");
  if (command.locks) give_up("It locks rows.");
  const KeyFinder::Use& anchor = find_anchor(finder, grouped);
  ScatterPlan plan{anchor.key_sql(), anchor.row_sql()};
  TokenRange order;
  find_clauses(shape, command.tokens, plan, order);
  plan_order(shape, select, order, plan);
  // The 1 that FETCH FIRST ROW ONLY implies has no place in the text.
  if (select["limitCount"]["A_Const"]["location"].number() >= 0)
    plan.limit = plan_count(shape, select["limitCount"]);
  plan.offset = plan_count(shape, select["limitOffset"]);
  for (const KeyFinder::Call& call : finder.aggregates()) {
    if (call.nested) {
      // With columns of the outer query alone, it would be an aggregate of that query.
      if (!call.node["agg_star"].flag() || call.node["agg_filter"]) {
        give_up("It has an aggregate other than count(*) in a subquery.");
      }
    } else if (call.node["over"]) {
      give_up("It has a window function.");
    } else if (!grouped) {
      plan_aggregate(shape, call, plan);
    }
  }
  return plan;
}

// How the partial results in the columns from `first` on add up.
std::string combined(const std::string& name, std::size_t first,
                     const std::vector<std::string>& types) {
  const std::string& type = types.at(first - 1);
  if (name == "count")
    return fmt::format("coalesce(pg_catalog.sum(c{}), 0)::pg_catalog.int8", first);
  if (name != "avg") return fmt::format("pg_catalog.{}(c{})::{}", name, first, type);
  // The sum of reals is a real, which is less exact than their average.
  const std::string total = type == "double precision" ? fmt::format("c{} * c{}", first, first + 2)
                                                       : fmt::format("c{}", first + 1);
  return fmt::format("(pg_catalog.sum({}) / pg_catalog.sum(c{}))", total, first + 2);
}

}  // namespace

void plan_scatter(const Sql& shape, Node select, const KeyFinder& finder, Command& command) {
  if (finder.uses().empty() || !command.why_no_scatter.empty()) return;
  try {
    command.scatter = plan_for(shape, select, finder, command);
  } catch (const Error& reason) {
    command.why_no_scatter = reason.what();
  }
}

ScatterQueries::ScatterQueries(const Sql& sql, const ScatterPlan& plan,
                               const std::vector<std::string>& outputs)
    : sql_(sql), plan_(plan), outputs_(outputs.size()) {
  std::vector<std::string> targets;
  for (const ScatterPlan::Aggregate& aggregate : plan.aggregates) {
    targets.emplace_back(sql.at(aggregate.call));
    if (aggregate.name != "avg") continue;
    targets.push_back(fmt::format("pg_catalog.sum{}", sql.at(aggregate.arguments)));
    targets.push_back(fmt::format("pg_catalog.count{}", sql.at(aggregate.arguments)));
  }
  if (targets.empty()) {
    targets.emplace_back(sql.at(plan.targets));
    for (const ScatterPlan::Order& order : plan.order) {
      std::size_t column = 0;
      if (order.bare && sql.tokens()[*order.bare].kind == Token::Kind::number) {
        column = parse_integer(sql.at(*order.bare)).value_or(0);
      } else if (order.bare) {
        const auto named = std::ranges::find(outputs, sql.value(*order.bare).value_or(""));
        if (named != outputs.end()) column = named - outputs.begin() + 1;
      }
      if (column == 0) {
        column = outputs_ + targets.size();
        targets.emplace_back(sql.at(order.expression));
      }
      const char* const separator = order_.empty() ? " ORDER BY" : ",";
      order_ += fmt::format("{} {} {}", separator, column, order.direction);
      merge_order_ += fmt::format("{} c{} {}", separator, column, order.direction);
    }
  }
  targets_ = join(targets, ", ");
}

bool ScatterQueries::merges() const {
  return !plan_.aggregates.empty() || !plan_.order.empty() || !plan_.paging.empty();
}

std::string ScatterQueries::partial(const std::string& owned) const {
  std::string text = fmt::format(
      "SELECT {} FROM {} WHERE ({}) AND {} {}", targets_, sql_.at(plan_.from),
      plan_.where.empty() ? "true" : sql_.at(plan_.where), owned, sql_.at(plan_.grouping));
  if (plan_.limit.empty() || !plan_.aggregates.empty()) return text;
  return text + fmt::format("{} LIMIT {}::pg_catalog.int8 + coalesce({}::pg_catalog.int8, 0)",
                            order_, sql_.at(plan_.limit),
                            plan_.offset.empty() ? "0" : sql_.at(plan_.offset));
}

std::string ScatterQueries::merge(const std::vector<std::string>& types,
                                  std::size_t parameters) const {
  std::vector<std::string> columns;
  std::vector<std::string> casts;
  std::vector<std::string> arrays;
  for (const std::string& type : types) {
    columns.push_back(fmt::format("c{}", columns.size() + 1));
    casts.push_back(fmt::format("{}::{}", columns.back(), type));
    arrays.push_back(fmt::format("pg_catalog.unnest(${}::pg_catalog.text[])", ++parameters));
  }
  std::vector<Edit> totals;
  std::size_t column = 1;
  for (const ScatterPlan::Aggregate& aggregate : plan_.aggregates) {
    totals.push_back({aggregate.call, "(" + combined(aggregate.name, column, types) + ")"});
    column += aggregate.name == "avg" ? 3 : 1;
  }
  const std::string names = join(columns, ", ");
  columns.resize(outputs_);
  // The branch without rows lends the columns their collations.
  return fmt::format(
      "SELECT {0} FROM (SELECT * FROM ({1}) typed WHERE false"
      " UNION ALL SELECT {2} FROM ROWS FROM ({3}) sent({4})) gathered({4}){5} {6}",
      totals.empty() ? join(columns, ", ") : edited(sql_, plan_.targets, totals), partial("false"),
      join(casts, ", "), join(arrays, ", "), names, merge_order_, sql_.at(plan_.paging));
}

}  // namespace ballast::proxy
