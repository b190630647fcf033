#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "core/sql_text.h"
#include "shard/feeds.h"
#include "shard/preflight/checks.h"

namespace ballast::shard::checks {
namespace {

constexpr std::uint64_t least_wide_stride = 16;

// One column's feed on one shard.
struct Issuer {
  Site* site;
  const Feed* feed;
};

// Among the column's values that meet `condition`, the last in the sequence's direction.
std::optional<std::int64_t> furthest_value(const Issuer& issuer, const std::string& condition) {
  const Feed& feed = *issuer.feed;
  const pg::Result found = issuer.site->connection.execute(
      fmt::format("SELECT {}({}) FROM {} WHERE {}", feed.sequence.ascending() ? "max" : "min",
                  sql::identifier(feed.column), feed.table.sql(), condition));
  return found[0].is_null(0) ? std::nullopt : std::optional(found[0].integer(0));
}

// Whether `one` can go on for long without issuing a value that `other` has, or is about to issue.
bool runs_clear(const Issuer& one, const Issuer& other) {
  const Sequence& own = one.feed->sequence;
  const Sequence& rival = other.feed->sequence;
  if (!one.feed->verbatim) return interleaved(own, rival) || windowed(own, rival);
  const auto last = clear_run(own, rival);
  if (!last) return false;
  const auto met = furthest_value(
      other, fmt::format("{0} BETWEEN {1} AND {2} AND ({0}::numeric - ({3})) % ({4}) = 0",
                         sql::identifier(other.feed->column), std::min(own.next(), *last),
                         std::max(own.next(), *last), own.next(), own.increment));
  if (!met) return true;
  // A running move may have copied a row whose value was issued a moment ago.
  return one.site->connection
      .execute(fmt::format("SELECT is_called AND last_value {} {} FROM {}",
                           own.ascending() ? ">=" : "<=", *met, own.name))[0]
      .boolean(0);
}

// Statements that give each shard a residue of its own, past every value issued so far.
std::string interleaving(const std::vector<Issuer>& issuers) {
  const Issuer& first = issuers.front();
  const std::uint64_t shards = first.site->fleet.shards.size();
  // Room for more shards, where the type can spare it.
  const auto stride = static_cast<std::int64_t>(
      first.feed->wide ? std::max(least_wide_stride, std::bit_ceil(2 * shards))
                       : std::bit_ceil(shards + 1));
  Sequence ahead = first.feed->sequence;
  const std::int64_t sign = ahead.ascending() ? 1 : -1;
  ahead.increment = sign * stride;
  ahead.last_value = 0;
  ahead.called = false;
  for (const Issuer& issuer : issuers) {
    // Rows may have been loaded with values that the sequence never issued.
    Sequence reached = issuer.feed->sequence;
    if (const auto used = issuer.feed->verbatim ? furthest_value(issuer, "true") : std::nullopt) {
      reached.last_value = reached.ascending() ? std::max(reached.last_value, *used)
                                               : std::min(reached.last_value, *used);
    }
    const auto value = value_ahead(ahead, reached);
    if (!value)
      return "Give the sequences the same direction and more room, or add the shard column to the "
             "index.";
    ahead.last_value = *value;
  }
  std::string statements = "Add the shard column to the index, or make the sequences disjoint:";
  for (const Issuer& issuer : issuers) {
    statements +=
        fmt::format("\non {}: ALTER SEQUENCE {} INCREMENT BY {} RESTART WITH {};",
                    issuer.site->label, issuer.feed->sequence.name, ahead.increment,
                    ahead.last_value + sign * static_cast<std::int64_t>(issuer.site->place));
  }
  return statements;
}

void require_disjoint(const std::vector<Issuer>& issuers, Findings& findings) {
  for (const Issuer& one : issuers) {
    for (const Issuer& other : issuers) {
      if (&one == &other || runs_clear(one, other)) continue;
      findings.push_back(
          {true,
           fmt::format(
               R"(sequence {} on {} will issue values that {} uses too, and column "{}" of table "{}" is unique )"
               "without the shard column",
               one.feed->sequence.name, one.site->label, other.site->label, one.feed->column,
               one.feed->table.display()),
           interleaving(issuers)});
      return;
    }
  }
}

void require_room(const std::vector<Issuer>& issuers, bool one_way, Findings& findings) {
  for (const Issuer& source : issuers) {
    for (const Issuer& target : issuers) {
      const Sequence& own = target.feed->sequence;
      const Sequence& other = source.feed->sequence;
      if (&source == &target || interleaved(own, other) || windowed(own, other) ||
          value_ahead(own, other))
        continue;
      findings.push_back(
          {true,
           fmt::format("sequence {} on {} cannot be advanced past {}, where it stands on {}",
                       own.name, target.site->label, other.last_value, source.site->label),
           "Give it the same direction and bounds there, or make the two disjoint."});
    }
    if (one_way) return;
  }
}

}  // namespace

void sequences(const std::vector<Site*>& sites, bool one_way, Findings& findings) {
  std::vector<std::vector<Feed>> feeds;
  feeds.reserve(sites.size());
  std::vector<ShardedTable> tables(sites.front()->tables.begin(), sites.front()->tables.end());
  // Only a move puts a whole table on two shards.
  std::erase_if(tables,
                [one_way](const ShardedTable& table) { return table.position && !one_way; });
  for (Site* const site : sites) feeds.push_back(describe_feeds(site->connection, tables));
  std::set<std::string> reported;
  for (const Feed& feed : feeds.front()) {
    std::vector<Issuer> issuers;
    bool fleet_wide = false;
    for (std::size_t n = 0; n < sites.size(); ++n) {
      const Feed* const rival = rival_of(feed, feeds[n]);
      if (rival == nullptr) continue;
      fleet_wide = fleet_wide || rival->fleet_wide;
      if (rival->owned) {
        issuers.push_back({sites[n], rival});
        continue;
      }
      findings.push_back(
          {true,
           fmt::format("role {} does not own sequence {} on {}", sites[n]->role,
                       rival->sequence.name, sites[n]->label),
           fmt::format("ALTER SEQUENCE {} OWNER TO {};", rival->sequence.name, sites[n]->role)});
    }
    if (reported.contains(feed.sequence.name)) continue;
    const std::size_t before = findings.size();
    if (fleet_wide) {
      require_disjoint(issuers, findings);
    } else {
      require_room(issuers, one_way, findings);
    }
    if (findings.size() > before) reported.insert(feed.sequence.name);
  }
}

}  // namespace ballast::shard::checks
