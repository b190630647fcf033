#pragma once

#include <string>
#include <vector>

#include "proxy/sql/command.h"

namespace ballast::proxy {

class KeyFinder;
class Node;

// Gives a SELECT that `finder` has examined its scatter plan, or the reason why it has none.
void plan_scatter(const Sql& shape, Node select, const KeyFinder& finder, Command& command);

// The two statements that carry a plan out. Each shard runs the first, and unless their rows only
// need to be concatenated, one of them runs the second over all those rows. So it is PostgreSQL
// that compares, sums and rounds, with the types and collations of the original.
class ScatterQueries {
 public:
  // `outputs` are the names of the original's columns.
  ScatterQueries(const Sql& sql, const ScatterPlan& plan, const std::vector<std::string>& outputs);

  [[nodiscard]] bool merges() const;
  // `owned` is a condition on the plan's key.
  [[nodiscard]] std::string partial(const std::string& owned) const;
  // It takes each column of the partial rows, which have these types, as an array of text. Those
  // parameters follow the original's.
  [[nodiscard]] std::string merge(const std::vector<std::string>& types,
                                  std::size_t parameters) const;

 private:
  const Sql& sql_;
  const ScatterPlan& plan_;
  std::size_t outputs_;
  std::string targets_;
  std::string order_;  // By the numbers of the partial rows' columns.
  std::string merge_order_;
};

}  // namespace ballast::proxy
