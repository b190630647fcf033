#include "proxy/sql/tree.h"

#include <fmt/core.h>
#include <pg_query.h>

#include <nlohmann/json.hpp>

#include "proxy/wire/message.h"

namespace ballast::proxy {
namespace {

constexpr std::size_t most_tokens = 500'000;
constexpr std::size_t deepest_nesting = 5'000;

// At least the depth of the parse tree, but for a small factor: libpg_query recurses without a
// limit. Operators nest until a comma, and joins and set operations nest across commas.
std::size_t nesting_of(const Sql& shape) {
  struct Level {
    std::size_t chain = 0;
    std::size_t deepest_item = 0;
    std::size_t deepest_inner = 0;

    [[nodiscard]] std::size_t depth() const {
      return std::max(chain, deepest_item) + deepest_inner;
    }
  };
  std::vector<Level> levels(1);
  std::size_t joins = 0;
  const auto close = [&levels] {
    const std::size_t depth = levels.back().depth() + 1;
    levels.pop_back();
    levels.back().deepest_inner = std::max(levels.back().deepest_inner, depth);
  };
  for (std::uint32_t token = 0; token < shape.size(); ++token) {
    const auto is = [&](std::string_view word) { return shape.is(token, word); };
    Level& level = levels.back();
    if (is("(") || is("[")) {
      levels.emplace_back();
    } else if ((is(")") || is("]")) && levels.size() > 1) {
      close();
    } else if (is(",") || is(";")) {
      level.deepest_item = std::max(level.deepest_item, std::exchange(level.chain, 0));
    } else {
      ++level.chain;
      joins += is("join") || is("union") || is("intersect") || is("except") ? 1 : 0;
    }
  }
  while (levels.size() > 1) close();
  return levels.back().depth() + joins;
}

}  // namespace

Node Node::operator[](const char* field) const {
  if (value_ == nullptr) return Node();
  const auto found = value_->find(field);
  return Node(found == value_->end() ? nullptr : &*found);
}

std::string_view Node::text() const {
  if (value_ == nullptr || !value_->is_string()) return {};
  return value_->get_ref<const std::string&>();
}

std::int64_t Node::number() const {
  return value_ != nullptr && value_->is_number() ? value_->get<std::int64_t>() : 0;
}

bool Node::flag() const { return value_ != nullptr && *value_ == true; }

std::vector<Node> Node::items() const {
  std::vector<Node> items;
  if (value_ == nullptr || !value_->is_structured()) return items;
  for (const nlohmann::json& item : *value_) items.emplace_back(&item);
  return items;
}

std::vector<std::string_view> Node::names() const {
  std::vector<std::string_view> names;
  for (const Node item : items()) names.push_back(item["String"]["sval"].text());
  return names;
}

std::string_view Node::type() const {
  if (value_ == nullptr || !value_->is_object() || value_->size() != 1) return {};
  return value_->begin().key();
}

Node Node::inner() const { return Node(type().empty() ? nullptr : &value_->front()); }

Tree::Tree(const Sql& shape) {
  if (shape.size() > most_tokens) {
    throw sql_error("54000", fmt::format("it has more than {} tokens", most_tokens));
  }
  if (nesting_of(shape) > deepest_nesting) throw sql_error("54001", "it is nested too deeply");
  const PgQueryParseResult result = pg_query_parse(shape.text().c_str());
  const std::string complaint = result.error != nullptr ? result.error->message : "";
  if (result.error == nullptr) {
    root_ =
        std::make_unique<nlohmann::json>(nlohmann::json::parse(result.parse_tree, nullptr, false));
  }
  pg_query_free_parse_result(result);
  if (!root_) throw sql_error("42601", complaint);
  if (root_->is_discarded()) throw sql_error("22021", "a name in it is not UTF-8");
}

Tree::~Tree() = default;

std::vector<Node> Tree::statements() const { return Node(root_.get())["stmts"].items(); }

}  // namespace ballast::proxy
