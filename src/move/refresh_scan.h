#pragma once

#include <span>

#include "move/rounds.h"

namespace ballast::move {

// Brings a rollback's old copy of some tables up to date by pages. It reads the source's digests
// and `recent` rows in one scan, copies those rows, and only then reads the target's digests. Gives
// none if a partition was created or renamed meanwhile.
TableDigests refresh_by_pages(Rounds& rounds, Leg& leg, std::span<const std::size_t> tables,
                              const std::string& recent);

}  // namespace ballast::move
