#include "router/view.h"

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/maps.h"
#include "catalog/moves.h"

namespace ballast::router {
namespace {

constexpr const char* head_sql = R"(
  SELECT notice, md5(concat_ws('/', f,
    ARRAY(SELECT m FROM ballast.member m ORDER BY name),
    ARRAY(SELECT t FROM ballast.listed_table t ORDER BY schema_name, table_name),
    ARRAY(SELECT s FROM ballast.setting s ORDER BY name),
    ARRAY(SELECT id FROM ballast.move
          WHERE stage NOT IN ('planned', 'aborted') AND NOT handed_over ORDER BY id)))
  FROM ballast.fleet f)";

// A slice stays guarded until its target has taken it over, a moment after the map names it.
std::vector<MovingSlice> load_moving_slices(pg::Connection& catalog) {
  std::vector<MovingSlice> moving;
  for (catalog::Move& move : catalog::load_open_moves(catalog)) {
    if (move.stage != Stage::planned && move.unfinished()) {
      moving.push_back({static_cast<std::uint32_t>(move.id), std::move(move.slice)});
    }
  }
  return moving;
}

}  // namespace

ShardId View::id_of(std::string_view name) const {
  return static_cast<ShardId>(std::ranges::find(names, fleet.shard(name).name) - names.begin());
}

std::int64_t View::stamp(ShardId id) const {
  const auto found = map.stamps.find(names[id]);
  return found == map.stamps.end() ? 0 : found->second;
}

std::shared_ptr<const View> load_view(pg::Connection& catalog,
                                      const std::shared_ptr<const View>& known) {
  if (known && catalog.execute(head_sql)[0].view(1) == known->digest) return known;
  // A frozen router must not keep a snapshot open.
  pg::Transaction snapshot(catalog,
                           "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                           "SET LOCAL idle_in_transaction_session_timeout = '2s'");
  const pg::Result head = catalog.execute(head_sql);
  Fleet fleet = catalog::load_fleet(catalog);
  Map map = catalog::load_map(catalog);
  const std::vector<MovingSlice> moving = load_moving_slices(catalog);
  snapshot.commit();

  std::vector<std::string> names = known ? known->names : std::vector<std::string>();
  std::vector<ShardId> members;
  for (const Shard& shard : fleet.shards) {
    members.push_back(static_cast<ShardId>(std::ranges::find(names, shard.name) - names.begin()));
    if (members.back() == names.size()) names.push_back(shard.name);
  }
  RouteTable routes(fleet.key, map, names, moving, catalog::locator(catalog, fleet.key));
  return std::make_shared<const View>(View{std::move(fleet), std::move(map), head[0].integer(0),
                                           head[0].text(1), std::move(names), std::move(members),
                                           std::move(routes)});
}

}  // namespace ballast::router
