#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/fleet.h"

namespace ballast::control {

// A table of the user's that says which shard holds each tenant.
struct Directory {
  std::string url;
  std::string table;
  std::string key_column;
  std::string shard_column;
};

// ballast.toml as it was written: no server has been asked about its names yet.
struct Config {
  std::string catalog;
  KeyFunction key;  // Its type comes from the tables' columns.
  // A table, or a pattern of whole tables, to its shard columns.
  std::map<std::string, std::vector<std::string>> tables;
  std::vector<std::string> reference;
  std::vector<std::string> ignored;
  std::vector<Shard> shards;
  std::vector<std::pair<std::string, std::string>> owns;  // Shard and range.
  std::string placement;
  std::optional<Directory> directory;
  Settings settings;
};

// These fail with `invalid`, naming the file and the line. No message quotes an address.
[[nodiscard]] Config parse_config(std::string_view text, const std::string& path);
[[nodiscard]] Config read_config(const std::string& path);
// Reads `catalog` alone, so that the rest of the file may be out of date.
[[nodiscard]] std::string read_catalog_url(const std::string& path);

// The text of a file with this catalog, key, tables, shards and placement.
[[nodiscard]] std::string format_config(const Config& config);

// Fails with `invalid` for a name, address, weight or count that no shard can have.
void validate(const Shard& shard);

}  // namespace ballast::control
