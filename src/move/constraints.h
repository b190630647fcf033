#pragma once

#include <optional>
#include <string>
#include <vector>

#include "move/job.h"
#include "move/moving_table.h"
#include "pg/connection.h"

namespace ballast::move {

// Probes the target's constraints that a copy in replica mode does not check.
class ConstraintProbes {
 public:
  // Leaves out those that the source has too and that only relate rows of one key: rows that are
  // equal on both sides satisfy them.
  explicit ConstraintProbes(Job& job);
  ConstraintProbes() = default;

  [[nodiscard]] bool any(std::size_t table) const { return !probes_.at(table).empty(); }

  // Names the constraint and the row, if one of the rows in `from_where` violates any.
  [[nodiscard]] std::optional<std::string> violation(pg::Connection& target, std::size_t index,
                                                     const MovingTable& table,
                                                     const std::string& from_where) const;

 private:
  struct Probe {
    std::string name;
    std::string definition;
    std::string violated;
  };
  std::vector<std::vector<Probe>> probes_;
};

}  // namespace ballast::move
