#include "move/throttle_signals.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <array>
#include <utility>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"
#include "move/settings.h"
#include "move/throttle.h"
#include "move/throttle_settings.h"
#include "os/log.h"
#include "pg/durability.h"
#include "pg/url.h"

namespace ballast::move {
namespace {

using load::Verdict;

constexpr const char* connect_seconds = "2";
constexpr Seconds answer_limit(2);
constexpr double fewest_blocks = 1000;

// A slot's restart_lsn also waits for other sessions' transactions, which no throttle shortens.
const std::string state_sql = fmt::format(R"(
  SELECT count(*), pg_current_wal_flush_lsn(),
         min(CASE WHEN (SELECT application_name FROM pg_stat_get_activity(pid)) = ANY ($2::text[])
                  THEN flush_lsn ELSE replay_lsn END),
         (SELECT pg_current_wal_lsn() - confirmed_flush_lsn FROM pg_replication_slots
          WHERE slot_name = $1),
         EXISTS (SELECT FROM pg_stat_get_activity(NULL)
                 WHERE backend_type = 'client backend' AND query_start IS NOT NULL
                   AND (application_name !~ '^ballast' OR application_name ~ 'proxy|router')
                   AND (state = 'active' OR state_change > now() - interval '2s'))
  FROM {} standbys)",
                                          pg::standbys_sql);

// Page-range scans read no index, so these misses are mostly the application's.
constexpr const char* blocks_sql =
    "SELECT sum(pg_stat_get_blocks_fetched(indexrelid)), sum(pg_stat_get_blocks_hit(indexrelid))"
    " FROM pg_index WHERE indexrelid >= 16384";

Signal backlog(double amount, double limit, std::string reason) {
  if (limit == 0 || amount <= limit / 2) return {};
  return amount > limit ? Signal{Verdict::behind, std::move(reason)} : Signal{Verdict::steady};
}

}  // namespace

pg::Connection connect_briefly(pg::Address address) {
  auto options = pg::parse_url(address.url);
  options["connect_timeout"] = connect_seconds;
  address.url.clear();
  for (const auto& [keyword, value] : options) {
    address.url +=
        fmt::format("{}='{}' ", keyword, replace_all(replace_all(value, "\\", "\\\\"), "'", "\\'"));
  }
  address.application_name = "ballast throttle";
  return pg::Connection(std::move(address));
}

bool reachable(const Shard& shard) {
  const std::array<const char*, 4> keywords{"dbname", "connect_timeout", "application_name",
                                            nullptr};
  const std::array<const char*, 4> values{shard.url.c_str(), connect_seconds, "ballast throttle",
                                          nullptr};
  return PQpingParams(keywords.data(), values.data(), 1) == PQPING_OK;
}

double probe_once(pg::Connection& shard, std::size_t number) {
  // Each commit makes the application's wait for the disk.
  constexpr std::size_t probes_per_commit = 5;
  const auto start = Clock::now();
  shard.ask_again(fmt::format("SELECT FROM ballast.probe WHERE purpose = 'latency' {}",
                              number % probes_per_commit == 0 ? "FOR UPDATE SKIP LOCKED" : ""));
  return Seconds(Clock::now() - start).count() * 1000;
}

double probe_p99_ms(pg::Connection& shard) {
  constexpr std::size_t probes = 100;
  std::vector<double> samples;
  for (const auto end = after(Seconds(0.25)); samples.size() < probes && Clock::now() < end;)
    samples.push_back(probe_once(shard, samples.size()));
  return load::quantile(samples, 0.99);
}

void ShardSensor::probe(bool resting) {
  if (!connection_ || !in_use_) return;
  try {
    connection_->set_deadline(after(answer_limit));
    const double milliseconds = probe_once(*connection_, ++probes_);
    resting ? judge_.add_resting(milliseconds) : judge_.add_working(milliseconds);
  } catch (const Error& error) {
    log::debug("throttle: {}", error.what());
    judge_.add_working(answer_limit.count() * 1000);
    connection_.reset();
  }
}

ShardSensor::Reading ShardSensor::read(const Shard& shard, const Settings& settings) {
  try {
    if (std::exchange(url_, shard.url) != shard.url || !connection_) {
      connection_ = connect_briefly({shard.url, fmt::format("shard \"{}\"", shard.name)});
    }
    connection_->set_deadline(after(answer_limit));
    return read_connected(shard, settings);
  } catch (const Error& error) {
    // No halt: the mover finds out for itself whether the shard is gone.
    connection_.reset();
    return {{Verdict::slow, error.what()}};
  }
}

ShardSensor::Reading ShardSensor::read_connected(const Shard& shard, const Settings& settings) {
  const auto start = Clock::now();
  connection_->execute("SELECT");
  round_trip_ = std::min<Seconds>(round_trip_, Clock::now() - start);
  const pg::Result result =
      connection_->ask_again(state_sql, {slot_, sql::array(settings.list(delayed_standbys))});
  const pg::Row state = result[0];
  const std::string& label = connection_->label();
  Reading reading{.round_trip = round_trip_};
  if (state.integer(0) < shard.standbys) {
    reading.halt = fmt::format("{} has {} of its {} required standbys", label, state.integer(0),
                               shard.standbys);
  }

  const pg::Lsn written = pg::parse_lsn(state.view(1));
  const Seconds lag =
      lag_.lag(written, state.is_null(2) ? written : pg::parse_lsn(state.view(2)), Clock::now());
  const Seconds most_lag = settings.duration(throttle_standby_lag);
  reading.signal.keep_worse(
      backlog(lag.count(), most_lag.count(),
              fmt::format("standby lag {} on {}, limit {}", format_duration(lag), label,
                          format_duration(most_lag))));
  const auto most_wal = static_cast<double>(settings.bytes(throttle_wal));
  reading.signal.keep_worse(
      backlog(state.real(3), most_wal,
              fmt::format("WAL backlog {} on {}, limit {}", format_bytes(state.real(3)), label,
                          format_bytes(most_wal))));
  reading.backlogged = (most_wal > 0 && state.real(3) > most_wal) ||
                       state.real(3) > static_cast<double>(settings.bytes(setting::wal_budget)) / 2;

  in_use_ = state.boolean(4);
  if (in_use_) {
    reading.signal.keep_worse(latency(settings));
    if (source_) reading.signal.keep_worse(cache_misses(settings));
  }
  return reading;
}

Signal ShardSensor::latency(const Settings& settings) {
  const double ratio = settings.real(throttle_latency);
  const auto finding =
      judge_.judge({ratio, settings.duration(throttle_latency_floor).count() * 1000});
  if (ratio == 0) return {};
  if (finding.verdict != Verdict::slow) return {finding.verdict};
  return {Verdict::slow, fmt::format("p99 latency {:.1f}ms on {}, usually {:.1f}ms", finding.p99_ms,
                                     connection_->label(), finding.usual_ms)};
}

Signal ShardSensor::cache_misses(const Settings& settings) {
  const double most_rise = settings.real(throttle_cache_misses);
  if (most_rise == 0) return {};
  const pg::Result result = connection_->ask_again(blocks_sql);
  const Blocks now{result[0].real(0), result[0].real(0) - result[0].real(1)};
  if (!first_blocks_ || now.fetched < last_blocks_.fetched) first_blocks_ = last_blocks_ = now;
  if (now.fetched - last_blocks_.fetched < fewest_blocks) return {};
  const Blocks last = std::exchange(last_blocks_, now);
  const double share = (now.missed - last.missed) / (now.fetched - last.fetched);
  const double usual = first_blocks_->missed / std::max(first_blocks_->fetched, 1.0);
  if (share <= usual + most_rise) return {};
  return {Verdict::slow, fmt::format("cache misses {:.0f}% on {}, usually {:.0f}%", share * 100,
                                     connection_->label(), usual * 100)};
}

}  // namespace ballast::move
