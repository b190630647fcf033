#pragma once

#include <cstdint>
#include <string>

namespace ballast::move {

enum class Goal : std::uint8_t {
  ready,     // Copied and proved; nothing more.
  reproved,  // As `ready`, with a fresh proof.
  repaired,  // As `reproved`, after reconciling whatever differs.
  switched,
};

// Claims the move and takes it from whatever stage it is in to `goal`, or to `aborted` once an
// abort is requested. Retries passing failures for a while. Safe to call again after any failure.
// Fails with `superseded` if another worker holds the move or takes it over.
void drive(const std::string& catalog_url, std::int64_t move, Goal goal);

}  // namespace ballast::move
