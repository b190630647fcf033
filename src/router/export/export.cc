#include "router/export/export.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "core/error.h"
#include "core/map_json.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "pg/url.h"

namespace ballast::router {
namespace {

constexpr int format_version = 1;
constexpr Seconds answer_limit(30);
// Each pass also puts the map back in a store that has lost it.
constexpr Seconds pass_gap(3);

struct Document {
  std::int64_t version = 0;
  std::string text;
};

std::int64_t version_in_force(pg::Connection& catalog) {
  return catalog.execute("SELECT version FROM ballast.fleet")[0].integer(0);
}

Document load_document(pg::Connection& catalog) {
  const pg::Transaction snapshot(catalog, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  const Fleet fleet = catalog::load_fleet(catalog);
  const Map map = catalog::load_map(catalog);
  const KeyFunction& key = fleet.key;
  nlohmann::ordered_json json = {{"format", format_version},
                                 {"fleet", fleet.id},
                                 {"key",
                                  {{"type", sql_type(key.type)},
                                   {"hash", to_string(key.hash)},
                                   {"buckets", key.buckets},
                                   {"shift", key.shift},
                                   {"sql", key.sql}}}};
  for (const KeyType part : key.parts) json["key"]["parts"].push_back(sql_type(part));
  for (const ShardedTable& table : fleet.tables) {
    json["tables"][table.position ? table.pattern : table.name.display()] = table.key_columns;
  }
  json.update(map_json(map));
  json["salts"] = nlohmann::ordered_json::object();
  for (const auto& [salted, salt] : map.salts)
    json["salts"][salted] = {{"column", salt.column}, {"owners", salt.owners}};
  for (const Shard& shard : fleet.shards) json["addresses"][shard.name] = pg::redact(shard.url);
  return {map.version, json.dump()};
}

// One store's failure does not keep the map from the others.
void put_everywhere(pg::Connection& catalog, const std::vector<Store>& stores,
                    const Document& document) {
  std::exception_ptr failure;
  for (const Store& store : stores) {
    try {
      const std::int64_t held = store.put(document.version, document.text);
      if (held == document.version || held <= version_in_force(catalog)) continue;
      throw Error(ErrorKind::refused,
                  fmt::format("{} holds map version {}, which this fleet has not reached",
                              store.label, held),
                  "", "Delete the key there, or choose another with --key.");
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void export_map(
    const std::string& catalog_url, const std::vector<Store>& stores, bool follow,
    const std::function<void(std::int64_t version, const std::string& document)>& exported) {
  std::optional<pg::Connection> catalog;
  Document document;
  std::int64_t announced = 0;
  std::string complaint;
  while (!os::interrupted()) {
    try {
      if (!catalog) {
        catalog = catalog::open(catalog_url);
        catalog->execute("LISTEN ballast_map");
      }
      catalog->set_deadline(after(answer_limit));
      if (version_in_force(*catalog) != document.version) document = load_document(*catalog);
      put_everywhere(*catalog, stores, document);
      if (std::exchange(announced, document.version) != document.version)
        exported(document.version, document.text);
      if (!follow) return;
      complaint.clear();
      catalog->set_deadline({});
      catalog->notifications(pass_gap);
    } catch (const Error& error) {
      if (announced == 0) throw;
      if (os::interrupted()) return;
      if (std::exchange(complaint, error.what()) != error.what())
        log::warning("{}; trying again", error.what());
      catalog.reset();
      std::this_thread::sleep_for(Seconds(0.5));
    }
  }
}

}  // namespace ballast::router
