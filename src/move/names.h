#pragma once

#include <cstdint>
#include <string>

// The names of all that a move creates derive from fleet and move, so leftovers are known (I7).
namespace ballast::move {

// What the names of a fleet's slots and publications start with.
[[nodiscard]] std::string name_prefix(const std::string& fleet);
// Both the slot and the publication.
[[nodiscard]] std::string capture_name(const std::string& fleet, std::int64_t move);
// The application_name of a worker's sessions on the shards, less the claim that ends it.
[[nodiscard]] std::string session_prefix(const std::string& fleet, std::int64_t move);

[[nodiscard]] std::string queue_trigger(std::int64_t move);
[[nodiscard]] std::string gate_trigger(std::int64_t move);

}  // namespace ballast::move
