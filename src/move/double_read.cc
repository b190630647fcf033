#include "move/double_read.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/sql_text.h"
#include "move/row_sample.h"

namespace ballast::move {
namespace {

// Keeps a sample of very wide rows from costing more than the copy.
constexpr double most_sampled_bytes = 16 << 20;

std::vector<std::pair<std::string, std::string>> sorted(const pg::Result& result) {
  std::vector<std::pair<std::string, std::string>> rows;
  for (const pg::Row row : result) rows.emplace_back(row.view(0), row.view(1));
  std::sort(rows.begin(), rows.end());
  return rows;
}

DoubleReads compare(Lane& lane, const Job& job, const MovingTable& table, IdentitySet& rows) {
  DoubleReads reads{static_cast<std::int64_t>(rows.settle())};
  rows.each_batch([&](const Batch& batch) {
    if (reads.mismatch) return;
    const auto read = [&](Side side) {
      return fmt::format("SELECT ROW({})::text, md5({}::text) {} WHERE {}",
                         column_list(table.identity()), table.row_value(), table.from(side),
                         table.among(batch));
    };
    const auto [on_source, on_target] = lane.ask_both(job, read(Side::source), read(Side::target));
    const auto source = sorted(on_source);
    const auto target = sorted(on_target);
    std::vector<std::pair<std::string, std::string>> differing;
    std::set_symmetric_difference(source.begin(), source.end(), target.begin(), target.end(),
                                  std::back_inserter(differing));
    if (differing.empty()) return;
    reads.mismatch = fmt::format("table \"{}\" differs in a double read of ({}) = {}", table.name(),
                                 column_list(table.identity(), ""), differing.front().first);
  });
  return reads;
}

int affordable(const MovingTable& table, int most) {
  for (const shard::Leaf& leaf : table.source().leaves) {
    const double rows = std::max(leaf.rows, static_cast<double>(leaf.pages) * 20);
    const double row_bytes = static_cast<double>(leaf.bytes) / std::max(rows, 20.0);
    most = static_cast<int>(
        std::clamp<double>(most_sampled_bytes / std::max(row_bytes, 1.0), 1, most));
  }
  return most;
}

}  // namespace

DoubleReads double_read_rows(Lane& lane, const Job& job, const MovingTable& table,
                             const std::string& from_where, int most) {
  IdentitySet rows;
  add_identities(
      lane.source().execute(fmt::format("SELECT {} {} LIMIT {}", column_list(table.identity()),
                                        from_where, affordable(table, most))),
      rows);
  return compare(lane, job, table, rows);
}

DoubleReads double_read_sample(Lane& lane, const Job& job, const MovingTable& table, int most) {
  // Each of these reads could scan the whole table, and the proof has already done that.
  if (!table.identity_is_unique() && !table.key_is_indexed()) return {};
  DoubleReads reads = double_read_rows(lane, job, table, sampled_pages(table, Side::source), most);
  if (reads.count > 0 || !table.index_reaches_slice()) return reads;
  return double_read_rows(lane, job, table, table.from() + " WHERE " + table.in_slice(), most);
}

DoubleReads double_read_keys(Lane& lane, const Job& job, const MovingTable& table,
                             const std::vector<std::string>& keys) {
  if (keys.empty() || !table.key_is_indexed()) return {};
  // The widest of its kind, so that no key is out of range.
  const std::string type = sql_type(job.fleet().key.type);
  const auto find = [&](Side side) {
    return fmt::format(
        "SELECT found.* FROM unnest({}::text[]) wanted,"
        " LATERAL (SELECT {} {} WHERE {} = wanted::{} LIMIT 10) found",
        sql::literal(sql::array(keys)), column_list(table.identity()), table.from(side),
        table.key(), type);
  };
  const auto [on_source, on_target] = lane.ask_both(job, find(Side::source), find(Side::target));
  IdentitySet rows;
  add_identities(on_source, rows);
  add_identities(on_target, rows);
  return compare(lane, job, table, rows);
}

}  // namespace ballast::move
