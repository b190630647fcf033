#include "move/names.h"

#include <fmt/core.h>

namespace ballast::move {

std::string name_prefix(const std::string& fleet) { return fmt::format("ballast_{}_", fleet); }

std::string capture_name(const std::string& fleet, std::int64_t move) {
  return name_prefix(fleet) + std::to_string(move);
}

std::string session_prefix(const std::string& fleet, std::int64_t move) {
  return fmt::format("ballast {} move {} claim ", fleet, move);
}

std::string queue_trigger(std::int64_t move) { return fmt::format("ballast_queue_{}", move); }

std::string gate_trigger(std::int64_t move) { return fmt::format("ballast_gate_{}", move); }

}  // namespace ballast::move
