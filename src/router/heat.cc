#include "router/heat.h"

#include <array>
#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "catalog/catalog.h"
#include "catalog/heat.h"
#include "core/error.h"
#include "os/interrupt.h"
#include "os/log.h"

namespace ballast::router {
namespace {

constexpr Seconds report_gap(5);
constexpr Seconds report_limit(2);

// Counting a batch at a time keeps the sketches in the cache, and their lock rarely taken.
struct alignas(64) Batch {
  struct Item {
    std::string shard;
    std::string key;
    HeatRecorder::Request request;  // Its views are not kept.
  };

  std::mutex mutex;
  std::vector<Item> items;
  std::size_t size = 0;  // Later items are kept for their strings' memory.
};
constexpr std::size_t batch_size = 128;

}  // namespace

struct HeatRecorder::State {
  State(std::string url, std::string name)
      : catalog_url(std::move(url)),
        reporter(std::move(name)),
        thread([this](const std::stop_token& stop) { run(stop); }) {}

  // Call with the batch's mutex held.
  void count(Batch& batch) {
    const std::scoped_lock lock(mutex);
    for (std::size_t index = 0; index < batch.size; ++index) {
      const auto& [shard, key, request] = batch.items[index];
      if (request.epoch < epoch) continue;
      if (std::exchange(epoch, request.epoch) != request.epoch) {
        sketch = {};
        intervals.clear();
      }
      if (request.position) sketch.add(key, *request.position, shard, request.write);
      catalog::Interval& interval = intervals[shard];
      interval.latency.add(request.latency.count());
      interval.bytes += request.bytes;
    }
    batch.size = 0;
  }

  void run(const std::stop_token& stop) {
    const os::Uninterruptible last_report;
    auto last = Clock::now();
    do {  // NOLINT(cppcoreguidelines-avoid-do-while): even a router that stops at once reports.
      os::sleep_unless_stopped(stop, report_gap);
      const auto now = Clock::now();
      report(now - std::exchange(last, now));
    } while (!stop.stop_requested());
  }

  void report(Seconds elapsed) {
    for (Batch& batch : batches) {
      const std::scoped_lock lock(batch.mutex);
      count(batch);
    }
    std::unique_lock lock(mutex);
    const load::Heat heat = sketch.advance(elapsed);
    const catalog::Intervals traffic = std::exchange(intervals, {});
    lock.unlock();
    if (traffic.empty() && heat.points.empty()) return;
    try {
      if (!connection) connection.emplace(catalog::address(catalog_url));
      connection->set_deadline(after(report_limit));
      catalog::save_heat(*connection, reporter, heat);
      catalog::save_traffic(*connection, reporter, elapsed, traffic);
    } catch (const Error& error) {
      log::debug("could not report heat: {}", error.what());
      connection.reset();
    }
  }

  std::string catalog_url;
  std::string reporter;
  std::optional<pg::Connection> connection;
  std::array<Batch, 16> batches;
  std::mutex mutex;  // Guards the next three.
  std::uint32_t epoch = 0;
  load::HeatSketch sketch;
  catalog::Intervals intervals;
  std::jthread thread;
};

HeatRecorder::HeatRecorder(std::string catalog_url, std::string reporter)
    : state_(std::make_unique<State>(std::move(catalog_url), std::move(reporter))) {}

HeatRecorder::~HeatRecorder() = default;

void HeatRecorder::record(const Request& request) {
  static std::atomic<std::size_t> threads;
  thread_local const std::size_t turn = threads++;
  Batch& batch = state_->batches.at(turn % state_->batches.size());
  const std::scoped_lock lock(batch.mutex);
  if (batch.size == batch.items.size()) batch.items.emplace_back();
  Batch::Item& item = batch.items[batch.size++];
  item.shard = request.shard;
  item.key = request.key.substr(0, load::KeySketch::longest_key + 1);
  item.request = request;
  if (batch.size == batch_size) state_->count(batch);
}

}  // namespace ballast::router
