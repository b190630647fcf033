#pragma once

#include <functional>
#include <string>
#include <vector>

#include "move/job.h"

// Row triggers on the source, for captures that use no slot.
namespace ballast::move {

// Makes each write of the application run `action(table's index)`, a PL/pgSQL statement, for its
// old and its new row `t` if they are in the slice. Waits for the tables' open writers, so that
// none of them goes unseen.
void install_watchers(Job& job, const std::vector<MovingTable>& tables,
                      const std::function<std::string(std::size_t)>& action);

void drop_watchers(Job& job);

}  // namespace ballast::move
