#include "move/settings.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"

namespace ballast::move::setting {
namespace {

void require(bool valid, std::string_view value, const char* hint) {
  if (!valid) throw Error(ErrorKind::invalid, fmt::format("invalid value \"{}\"", value), "", hint);
}

void check_capture(std::string_view value) {
  require(value == "auto" || value == "triggers", value, R"(Write "auto" or "triggers".)");
}

void check_proof_order(std::string_view value) {
  require(value == "pages" || value == "keys", value, R"(Write "pages" or "keys".)");
}

void check_round_time(std::string_view value) {
  require(parse_duration(value) <= std::chrono::minutes(10), value, "Write a time up to 10m.");
}

void check_lanes(std::string_view value) {
  const std::int64_t count = parse_integer(value).value_or(0);
  require(count >= 1 && count <= 64, value, "Write a number from 1 to 64.");
}

void check_wait(std::string_view value) {
  require(parse_duration(value) >= Seconds(0.01) && parse_duration(value) <= std::chrono::hours(24),
          value, "Write a time from 10ms to 24h.");
}

void check_budget(std::string_view value) {
  require(parse_bytes(value) >= 1024 && parse_bytes(value) <= parse_bytes("2GB"), value,
          "Write a size from 1kB to 2GB.");
}

}  // namespace

const Setting capture{"capture", "auto", check_capture,
                      "auto: a slot where wal_level is logical, else triggers; or always triggers"};
const Setting chunk_size{"chunk_size", "64MB", check_budget,
                         "The most of a table, with its indexes, that one chunk reads"};
const Setting claim_lease{"claim_lease", "15s", check_wait,
                          "How long a silent worker keeps its claim on a move"};
const Setting compare_budget{
    "compare_budget", "256MB", check_budget,
    "Memory for finding the rows that differ in a large copy; past it a move compares by keys"};
const Setting dirty_budget{"dirty_budget", "24MB", check_budget,
                           "Memory for changed rows' identities; past it a move reconciles"};
const Setting double_read_window{"double_read_window", "5s", Setting::duration,
                                 "How long double reads run before a cutover, with live routers"};
const Setting grace{"grace", "24h", Setting::duration,
                    "How long old rows stay on the source after a switch"};
const Setting lanes{"lanes", "4", check_lanes, "The most chunks that one move works on at once"};
const Setting pause_limit{"pause_limit", "1s", check_wait,
                          "The longest that one try at a cutover makes the slice's writers wait"};
const Setting proof_order{
    "proof_order", "pages", check_proof_order,
    "How a proof or a comparison reads a table: pages is quickest; a proof by keys can be resumed"};
const Setting retry_limit{"retry_limit", "60s", Setting::duration,
                          "How long a move retries passing failures before it stops"};
const Setting round_time{"round_time", "5s", check_round_time,
                         "How long a move starts chunks under one snapshot"};
const Setting wait_limit{"wait_limit", "20s", check_wait,
                         "How long a move waits for open transactions, routers or standbys"};
const Setting wal_budget{"wal_budget", "16GB", Setting::bytes,
                         "The most WAL, or queue, that a move may keep on its source"};
const Setting whole_scan_limit{
    "whole_scan_limit", "4GB", Setting::bytes,
    "The most of several tables that a proof scans together; and the largest table that may move "
    "if no index orders it alike on both shards"};

}  // namespace ballast::move::setting
