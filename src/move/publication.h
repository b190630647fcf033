#pragma once

#include <string>
#include <vector>

#include "pg/connection.h"
#include "shard/table.h"

namespace ballast::move {

// Publishes the tables whole, replacing any publication of that name. Fails with `refused`, and
// leaves none, if it would make the application's updates or deletes fail (I6).
void create_publication(pg::Connection& connection, const std::string& name,
                        const std::vector<shard::Table>& tables);

// Creates a pgoutput slot through a replication connection; a temporary one dies with it. Waits up
// to `limit` for open write transactions, then fails with `timed_out` and names them.
void create_slot(pg::Connection& replication, const std::string& name, bool temporary,
                 Seconds limit);

// Drops the slot and the publication of that name, if they exist, ending whoever reads the slot.
void drop_slot_and_publication(pg::Connection& connection, const std::string& name);

}  // namespace ballast::move
