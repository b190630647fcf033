#include <algorithm>

#include "proxy/sql/key_finder.h"

namespace ballast::proxy {
namespace {

using Values = std::optional<std::vector<Value>>;

// The A_Expr, if the node is "=", IN or "= ANY".
Node equality(Node condition) {
  const Node expression = condition["A_Expr"];
  const std::string_view kind = expression["kind"].text();
  const bool equals = expression["name"].names() == std::vector<std::string_view>{"="} &&
                      (kind == "AEXPR_OP" || kind == "AEXPR_IN" || kind == "AEXPR_OP_ANY");
  return equals ? expression : Node();
}

std::vector<Node> operands(Node condition, std::string_view operation) {
  const Node expression = condition["BoolExpr"];
  return expression["boolop"].text() == operation ? expression["args"].items()
                                                  : std::vector<Node>();
}

// A star stands for any number of columns, and so shifts those after it.
bool is_star(Node item) {
  if (item["ResTarget"]) item = item.inner()["val"];
  const std::vector<Node> parts =
      item.inner()[item["ColumnRef"] ? "fields" : "indirection"].items();
  return !parts.empty() && parts.back()["A_Star"];
}

// Whether a cast to the type leaves a key as it is.
bool keeps_key(Node type, KeyType key) {
  const std::vector<std::string_view> names = type["names"].names();
  return !names.empty() && (names.size() == 1 || names[0] == "pg_catalog") && !type["typmods"] &&
         names.back() != "bpchar" && key_type_of(names.back()) == key;
}

}  // namespace

std::optional<Value> constant(const Sql& shape, Node expression) {
  if (const Node parameter = expression["ParamRef"]; parameter["number"].number() > 0) {
    return Value{0, static_cast<std::uint32_t>(parameter["number"].number())};
  }
  if (!expression["A_Const"]) return std::nullopt;
  Value value{token_of(shape, expression["A_Const"])};
  value.negated = shape.is(value.token, "-");
  if (value.negated) ++value.token;
  if (value.token >= shape.size()) return std::nullopt;
  const Token::Kind kind = shape.tokens()[value.token].kind;
  if (kind != Token::Kind::number && kind != Token::Kind::string) return std::nullopt;
  return value;
}

std::optional<Value> KeyFinder::key_value(Node expression, bool array,
                                          std::optional<KeyType> of_type) const {
  const KeyType wanted = of_type.value_or(schema_.key_type);
  for (; expression["TypeCast"]; expression = expression["TypeCast"]["arg"]) {
    const Node type = expression["TypeCast"]["typeName"];
    if (!keeps_key(type, wanted) || static_cast<bool>(type["arrayBounds"]) != array) {
      return std::nullopt;
    }
  }
  std::optional<Value> value = constant(shape_, expression);
  if (!value) return std::nullopt;
  // The number 007 would become the text "7".
  if (value->parameter == 0 && shape_.tokens()[value->token].kind == Token::Kind::number &&
      wanted != KeyType::integer) {
    return std::nullopt;
  }
  value->array = array;
  return value;
}

Values KeyFinder::key_values(const std::vector<Node>& items, std::optional<KeyType> of_type) const {
  std::vector<Value> values;
  for (const Node item : items) {
    const auto value = key_value(item, false, of_type);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

void KeyFinder::note_values(std::size_t use, std::string_view column,
                            const std::vector<Node>& items) {
  const auto& types = uses_[use].relation->salt_types;
  const auto type = types.find(column);
  if (type == types.end()) return;
  if (Values values = key_values(items, type->second))
    uses_[use].values.emplace(column, std::move(*values));
}

std::optional<std::size_t> KeyFinder::key_column(Node expression, const Scope& scope,
                                                 bool any_column) const {
  const std::vector<std::string_view> names = expression["ColumnRef"]["fields"].names();
  if (names.empty() || names.size() > 3) return std::nullopt;
  const auto has_key = [&](const Entry& entry) {
    if (!entry.use) return false;
    const Relation& table = *uses_[*entry.use].relation;
    return any_column ? table.salt_types.contains(names.back()) : table.key_column == names.back();
  };
  if (names.size() == 1) {
    // Were the name also another table's, the server would call it ambiguous.
    const auto found = std::ranges::find_if(scope.entries, has_key);
    return found == scope.entries.end() || scope.merges_columns ? std::nullopt : found->use;
  }
  for (const Scope* level = &scope; level != nullptr; level = level->outer) {
    for (const Entry& entry : level->entries) {
      if (entry.name != names[names.size() - 2]) continue;
      if (!has_key(entry)) return std::nullopt;
      const Use& use = uses_[*entry.use];
      const bool other_table =
          names.size() == 3 && (use.range_var["alias"] || use.relation->schema != names[0]);
      return other_table ? std::nullopt : entry.use;
    }
  }
  return std::nullopt;
}

// NOLINTNEXTLINE(readability-function-cognitive-complexity): one case for each form of condition.
Values KeyFinder::keys_allowed(Node condition, const Scope& scope, std::size_t use) const {
  for (const Node part : operands(condition, "AND_EXPR")) {
    if (Values keys = keys_allowed(part, scope, use)) return keys;
  }
  if (const std::vector<Node> choices = operands(condition, "OR_EXPR"); !choices.empty()) {
    std::vector<Value> all;
    for (const Node choice : choices) {
      const Values keys = keys_allowed(choice, scope, use);
      if (!keys) return std::nullopt;
      all.insert(all.end(), keys->begin(), keys->end());
    }
    return all;
  }
  const Node test = equality(condition);
  const std::string_view kind = test["kind"].text();
  Node left = test["lexpr"];
  Node right = test["rexpr"];
  if (kind == "AEXPR_OP" && key_column(right, scope) == use) std::swap(left, right);
  if (kind == "AEXPR_OP_ANY") {
    if (key_column(left, scope) != use) return std::nullopt;
    if (const auto array = key_value(right, true)) return std::vector{*array};
    if (keeps_key(right["TypeCast"]["typeName"], schema_.key_type))
      right = right["TypeCast"]["arg"];
    return right["A_ArrayExpr"] ? key_values(right["A_ArrayExpr"]["elements"].items())
                                : std::nullopt;
  }
  std::vector<Node> choices =
      kind == "AEXPR_IN" ? right["List"]["items"].items() : std::vector{right};
  if (key_column(left, scope) == use) return key_values(choices);
  const std::vector<Node> columns = left["RowExpr"]["args"].items();
  for (std::size_t column = 0; column < columns.size(); ++column) {
    if (is_star(columns[column])) break;
    if (key_column(columns[column], scope) != use) continue;
    for (Node& choice : choices) {
      const std::vector<Node> row = choice["RowExpr"]["args"].items();
      choice =
          row.size() == columns.size() && std::ranges::none_of(row, is_star) ? row[column] : Node();
    }
    return key_values(choices);
  }
  return std::nullopt;
}

void KeyFinder::restrict(Node condition, const Scope& scope, const Entries& restricted) {
  if (const std::vector<Node> parts = operands(condition, "AND_EXPR"); !parts.empty()) {
    for (const Node part : parts) restrict(part, scope, restricted);
    return;
  }
  const Node test = equality(condition);
  const auto left = key_column(test["lexpr"], scope);
  const auto right = key_column(test["rexpr"], scope);
  const auto limited = key_column(test["lexpr"], scope, true);
  for (const Entry& entry : restricted) {
    if (!entry.use) continue;
    if (entry.use == limited && test["kind"].text() != "AEXPR_OP_ANY") {
      const Node list = test["rexpr"]["List"];
      note_values(*limited, test["lexpr"]["ColumnRef"]["fields"].names().back(),
                  list ? list["items"].items() : std::vector{test["rexpr"]});
    }
    if (left && right && (entry.use == left || entry.use == right)) {
      ties_.emplace_back(*entry.use, entry.use == left ? *right : *left);
    } else if (!uses_[*entry.use].keys) {
      uses_[*entry.use].keys = keys_allowed(condition, scope, *entry.use);
    }
  }
}

void KeyFinder::tie_using(Node join, const Entries& left, const Entries& right) {
  for (const std::string_view column : join["usingClause"].names()) {
    const auto has_key = [&](const Entry& entry) {
      return entry.use && uses_[*entry.use].relation->key_column == column &&
             !uses_[*entry.use].nullable;
    };
    const auto first = std::ranges::find_if(left, has_key);
    const auto second = std::ranges::find_if(right, has_key);
    if (first == left.end() || second == right.end()) continue;
    const std::string_view type = join["jointype"].text();
    if (type == "JOIN_INNER" || type == "JOIN_LEFT") ties_.emplace_back(*second->use, *first->use);
    if (type == "JOIN_INNER" || type == "JOIN_RIGHT") ties_.emplace_back(*first->use, *second->use);
  }
}

void KeyFinder::bound_inserted(std::size_t use, Node insert, const Scope& source) {
  const Relation& table = *uses_[use].relation;
  std::vector<std::string_view> columns(table.columns.begin(), table.columns.end());
  if (insert["cols"]) columns.clear();
  for (const Node target : insert["cols"].items()) columns.push_back(target.inner()["name"].text());
  const Node select = insert["selectStmt"]["SelectStmt"];
  std::vector<std::vector<Node>> rows;
  for (const Node row : select["valuesLists"].items()) rows.push_back(row["List"]["items"].items());
  if (rows.empty()) rows.push_back(select["targetList"].items());
  std::vector<Node> keys(1);
  for (std::size_t index = 0; index < columns.size(); ++index) {
    std::vector<Node> given;
    for (std::vector<Node>& row : rows) {
      if (index < row.size() && is_star(row[index])) row.clear();
      const Node item = index < row.size() ? row[index] : Node();
      given.push_back(item["ResTarget"] ? item.inner()["val"] : item);
    }
    note_values(use, columns[index], given);
    if (columns[index] == table.key_column) keys = std::move(given);
  }
  uses_[use].keys = key_values(keys);
  if (const auto copied = key_column(keys[0], source)) ties_.emplace_back(use, *copied);
}

std::vector<bool> KeyFinder::tied_to(std::vector<bool> bounded) const {
  for (bool grew = true; grew;) {
    grew = false;
    for (const auto& [follower, leader] : ties_) {
      if (bounded[leader] && !bounded[follower]) bounded[follower] = grew = true;
    }
  }
  return bounded;
}

bool KeyFinder::ties_all(std::size_t use) const {
  std::vector<bool> bounded(uses_.size());
  bounded[use] = true;
  bounded = tied_to(std::move(bounded));
  return std::find(bounded.begin(), bounded.end(), false) == bounded.end();
}

}  // namespace ballast::proxy
