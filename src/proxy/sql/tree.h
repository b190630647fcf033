#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/sql/lexer.h"

namespace ballast::proxy {

// A part of a parse tree, as libpg_query names it. A part that is absent reads as empty.
class Node {
 public:
  explicit Node(const nlohmann::json* value = nullptr) : value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  [[nodiscard]] Node operator[](const char* field) const;
  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] std::int64_t number() const;
  [[nodiscard]] bool flag() const;
  // The items of a list, or the values of a node's fields.
  [[nodiscard]] std::vector<Node> items() const;
  // The texts of a list of names.
  [[nodiscard]] std::vector<std::string_view> names() const;
  // A node of any type is wrapped in an object with one field, which is named after the type.
  [[nodiscard]] std::string_view type() const;
  [[nodiscard]] Node inner() const;

 private:
  const nlohmann::json* value_;
};

// The statements of a shape, by the grammar of PostgreSQL 15.
class Tree {
 public:
  // Fails with the parser's complaint, or if the text is too long or nested too deeply.
  explicit Tree(const Sql& shape);
  ~Tree();

  [[nodiscard]] std::vector<Node> statements() const;

 private:
  std::unique_ptr<nlohmann::json> root_;
};

[[nodiscard]] inline std::uint32_t token_of(const Sql& shape, Node node) {
  return shape.token_from(node["location"].number());
}

}  // namespace ballast::proxy
