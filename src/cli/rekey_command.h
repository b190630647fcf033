#pragma once

#include "catalog/moves.h"
#include "cli/command.h"

namespace ballast::cli {

// "ballast rollback", for the rekey that this move is part of.
int roll_back_rekey(const Arguments& arguments, pg::Connection& catalog, const catalog::Move& move);

}  // namespace ballast::cli
