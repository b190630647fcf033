#include "control/heat_sample.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "catalog/catalog.h"
#include "catalog/heat.h"
#include "catalog/maps.h"
#include "core/error.h"
#include "core/pgoutput.h"
#include "move/names.h"
#include "move/publication.h"
#include "os/interrupt.h"
#include "os/parallel.h"
#include "pg/replication.h"
#include "shard/shard.h"

namespace ballast::control {
namespace {

constexpr Seconds slot_limit(10);
constexpr std::size_t shards_at_once = 128;

using Count = std::function<void(std::string_view key)>;

class KeyListener : public pgoutput::Listener {
 public:
  KeyListener(const std::vector<shard::Table>& tables, Count count) : count_(std::move(count)) {
    for (const shard::Table& table : tables) {
      for (const shard::Leaf& leaf : table.leaves) key_names_[leaf.oid] = table.key_column;
    }
  }

  void relation(std::uint32_t oid, const std::vector<pgoutput::RelationColumn>& columns) override {
    key_columns_[oid] =
        std::ranges::find(columns, key_names_[oid], &pgoutput::RelationColumn::name) -
        columns.begin();
  }

  void change(std::uint32_t oid, const pgoutput::Tuple* before,
              const pgoutput::Tuple* after) override {
    const pgoutput::Tuple& row = after != nullptr ? *after : *before;
    const std::size_t column = key_columns_[oid];
    if (column < row.size() && row[column].kind == pgoutput::Value::Kind::text) {
      count_(row[column].text);
    }
  }

 private:
  Count count_;
  std::map<std::int64_t, std::string> key_names_;
  std::map<std::int64_t, std::size_t> key_columns_;
};

void read_changes(const Shard& shard, const std::string& name, Seconds length,
                  KeyListener& listener) {
  pg::Address address = shard::address(shard);
  address.replication = true;
  pg::Connection replication(address);
  move::create_slot(replication, name, true, slot_limit);
  pg::ReplicationStream stream(std::move(replication), name, name);
  pgoutput::Decoder decoder;
  for (const auto end = after(length); Clock::now() < end;) {
    stream.read(end - Clock::now(),
                [&](std::string_view message) { decoder.decode(message, listener); });
  }
}

void drop_capture(const Shard& shard, pg::Connection& connection, const std::string& name) {
  const os::Uninterruptible finish;
  if (!connection.is_open()) connection = pg::Connection(shard::address(shard));
  move::drop_slot_and_publication(connection, name);
}

void sample_shard(const Fleet& fleet, const Shard& shard, Seconds length, const Count& count) {
  pg::Connection connection = shard::open(fleet, shard.name);
  if (connection.execute("SHOW wal_level")[0].view(0) != "logical") {
    throw Error(ErrorKind::refused, "cannot sample the change stream of " + connection.label(),
                "No router reports heat, and the shard's wal_level is not logical.",
                R"(Send traffic through "ballast proxy", or set wal_level = logical.)");
  }
  std::vector<shard::Table> tables = shard::describe_tables(connection, fleet.tables);
  std::erase_if(tables, [](const shard::Table& table) { return row_identity(table).empty(); });
  if (tables.empty()) return;
  // Slots are named per server, which may hold several shards.
  const std::string name =
      move::name_prefix(fleet.id) + "heat_" + std::to_string(&shard - fleet.shards.data());
  KeyListener listener(tables, count);
  try {
    move::create_publication(connection, name, tables);
    read_changes(shard, name, length, listener);
  } catch (const Error&) {
    drop_capture(shard, connection, name);
    throw;
  }
  drop_capture(shard, connection, name);
}

}  // namespace

load::Heat sample_heat(pg::Connection& catalog, Seconds length) {
  const Fleet fleet = catalog::load_fleet(catalog);
  const Map map = catalog::load_map(catalog);
  const Locator locate = catalog::locator(catalog, fleet.key);
  // One sample at a time. Polled, since a transaction that waited would hold vacuum back.
  pg::Connection turn(catalog.address());
  while (
      !turn.execute("SELECT pg_try_advisory_lock(hashtextextended('ballast heat', 0))")[0].boolean(
          0)) {
    os::sleep_for(Seconds(0.1));
  }
  load::HeatSketch sketch;
  std::mutex mutex;
  const auto sample = [&](std::size_t index) {
    const Shard& shard = fleet.shards[index];
    sample_shard(fleet, shard, length, [&](std::string_view text) {
      const std::string key = canonical_key(fleet.key.type, text);
      const std::scoped_lock lock(mutex);
      const Position position = locate(key);
      // Rows that the shard does not own are those of a copy or a cleanup.
      const auto salt = map.salts.find(key);
      const bool owned = salt == map.salts.end()
                             ? owner(map, key, position) == shard.name
                             : std::ranges::count(salt->second.owners, shard.name) > 0;
      if (owned) sketch.add(key, position, shard.name, true);
    });
  };
  os::in_parallel(fleet.shards.size(), sample, shards_at_once);
  load::Heat heat = sketch.advance(length);
  catalog::save_sampled_heat(catalog, heat);
  return heat;
}

}  // namespace ballast::control
