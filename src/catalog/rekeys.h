#pragma once

#include <string>

#include "core/fleet.h"
#include "core/map.h"
#include "pg/connection.h"

namespace ballast::catalog {

using SettingValues = decltype(Settings::values);

struct Rekey {
  std::string id;
  Fleet before;
  Fleet after;
  Map map;  // What the switch publishes.
  // The settings that the switch changes, and what they were before. Empty is the default.
  SettingValues settings;
  SettingValues former_settings;
};

void save_rekey(pg::Connection& catalog, const Rekey& rekey);
// Both fleets come with the settings in force.
[[nodiscard]] Rekey load_rekey(pg::Connection& catalog, const std::string& id);

// Puts the new fleet and its map in the old one's place, and forgets what was measured by the old
// key. Call under lock_fleet().
void publish_rekey(pg::Connection& catalog, const Rekey& rekey, const std::string& why);

// Changes the address of a shard in the records of rekeys. Says whether that fleet has such a
// shard.
bool readdress(pg::Connection& catalog, const std::string& fleet, const std::string& shard,
               const std::string& url);

// The details of one of a rekey's moves: all that its target is to own.
[[nodiscard]] std::string rekey_details(const Slice& target_slice);
[[nodiscard]] Slice target_slice_in(const std::string& details);

}  // namespace ballast::catalog
