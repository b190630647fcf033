#include "control/survey.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/schema_text.h"
#include "core/whole_tables.h"
#include "os/log.h"
#include "os/parallel.h"
#include "shard/shard.h"

namespace ballast::control {
namespace {

// A wrong key function misplaces half of the rows or more; old mistakes misplace a few.
constexpr std::int64_t rows_per_suspicious_stray = 4;
constexpr std::int64_t fewest_suspicious_strays = 100;

bool suspicious(std::int64_t misplaced, std::int64_t rows) {
  return misplaced >= fewest_suspicious_strays && misplaced * rows_per_suspicious_stray > rows;
}

void confirm_buckets(const std::vector<shard::Misfiled>& samples, const Confirm& confirm) {
  shard::Misfiled all;
  for (const shard::Misfiled& sample : samples) {
    all.rows += sample.rows;
    all.rows_read += sample.rows_read;
  }
  if (!suspicious(all.rows, all.rows_read)) return;
  confirm(fmt::format(
      "{} of {} sampled rows have a key of another bucket than their table's, so [key] may not be "
      "the application's, and a router would look for keys on the wrong shard. Go on anyway?",
      format_count(all.rows), format_count(all.rows_read)));
}

}  // namespace

std::vector<shard::Strays> survey(const Fleet& fleet, const Map& map, const Locator& locate,
                                  std::vector<pg::Connection>& shards, const Confirm& confirm) {
  std::vector<std::vector<shard::Strays>> by_shard(shards.size());
  std::vector<shard::Misfiled> misfiled(shards.size());
  os::in_parallel(shards.size(), [&](std::size_t index) {
    const std::string& name = fleet.shards[index].name;
    try {
      // Rolled back: before adoption, the key function is there only for the count.
      const pg::Transaction trial(shards[index]);
      if (!shard::identity(shards[index])) shards[index].execute(schema_for(fleet.key, ""));
      by_shard[index] =
          shard::count_strays(shards[index], fleet, name, {holdings(map, name, locate)});
      if (has_whole_tables(fleet)) misfiled[index] = shard::sample_misfiled(shards[index], fleet);
    } catch (const Error& error) {
      // Row security, for one, keeps rows from being counted but not from being fenced.
      if (error.sqlstate() != "42501") throw;
      log::warning("could not look for rows on the wrong shard: {}", error.what());
    }
  });
  std::vector<shard::Strays> found;
  std::int64_t rows = 0;
  std::int64_t misplaced = 0;
  for (const auto& tables : by_shard) {
    for (const shard::Strays& strays : tables) {
      rows += strays.rows_in_table;
      misplaced += strays.rows;
      if (strays.rows > 0) found.push_back(strays);
    }
  }
  confirm_buckets(misfiled, confirm);
  if (suspicious(misplaced, rows)) {
    confirm(fmt::format(
        "{} of {} rows are on the wrong shard, so [key] or the placement may not be the "
        "application's: {}. Shards will refuse writes to those rows. Go on anyway?",
        format_count(misplaced), format_count(rows), describe(found.front())));
  }
  return found;
}

}  // namespace ballast::control
