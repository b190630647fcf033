#include "move/change_log.h"

#include <algorithm>
#include <cstring>

namespace ballast::move {
namespace {

using pgoutput::Tuple;
using ValueKind = pgoutput::Value::Kind;

struct RecordHead {
  std::uint32_t table = 0;
  std::uint32_t length = 0;
};

template <typename Visit>
void each_record(std::string_view records, Visit visit) {
  while (!records.empty()) {
    RecordHead head;
    std::memcpy(&head, &records.front(), sizeof head);
    visit(head.table, records.substr(sizeof head, head.length));
    records.remove_prefix(sizeof head + head.length);
  }
}

}  // namespace

std::uint64_t ChangeLog::take(const Snapshot& snapshot, Changes& changes) {
  changes.rows.resize(scope_.tables.size());
  changes.lost.merge(lost_);
  lost_.clear();
  std::string held_records;
  std::vector<Transaction> held;
  std::string_view rest = records_;
  for (const Transaction& transaction : committed_) {
    const std::string_view records = rest.substr(0, transaction.bytes);
    rest.remove_prefix(transaction.bytes);
    if (snapshot.sees(transaction.xid)) {
      each_record(records, [&changes](std::size_t table, std::string_view row) {
        changes.rows[table].add_packed(row);
      });
    } else {
      held_records += records;
      held.push_back(transaction);
    }
  }
  held_records += rest;  // The transaction being read, which commits after the marker.
  records_.swap(held_records);
  committed_.swap(held);
  return committed_.empty() ? marker_end_ : std::min(marker_end_, committed_.front().commit_lsn);
}

bool ChangeLog::has_a_part_for(const Changes& changes) const {
  return records_.size() - open_.bytes > scope_.budget_bytes / 128 &&
         changes.bytes() + records_.size() < scope_.budget_bytes / 2;
}

void ChangeLog::begin(std::uint32_t xid, std::uint64_t commit_lsn) { open_ = {commit_lsn, xid}; }

void ChangeLog::commit(std::uint64_t end_lsn) {
  if (open_.bytes > 0) committed_.push_back(open_);
  open_ = {};
  if (open_marker_) {
    last_marker_ = std::move(*open_marker_);
    open_marker_.reset();
    marker_end_ = end_lsn;
  }
}

void ChangeLog::relation(std::uint32_t oid, const std::vector<pgoutput::RelationColumn>& columns) {
  leaves_.erase(oid);
  const auto table = scope_.table_of(oid);
  if (!table) return;
  const auto place_of = [&columns](const std::string& name) -> std::optional<std::size_t> {
    for (std::size_t place = 0; place < columns.size(); ++place) {
      if (columns[place].name == name) return place;
    }
    return std::nullopt;
  };
  Leaf leaf{*table, {}, place_of(scope_.tables[*table].key_column)};
  leaf.key_in_identity = leaf.key && columns[*leaf.key].in_identity;
  for (const std::string& name : scope_.tables[*table].identity) {
    const auto place = place_of(name);
    if (!place || !columns[*place].in_identity) {
      leaf.identity.clear();
      break;
    }
    leaf.identity.push_back(*place);
  }
  leaves_.emplace(oid, std::move(leaf));
}

void ChangeLog::change(std::uint32_t oid, const Tuple* before, const Tuple* after) {
  const auto found = leaves_.find(oid);
  if (found == leaves_.end()) {
    // Only the move's tables are published, so it belongs to one of them.
    for (std::size_t table = 0; table < scope_.tables.size(); ++table) lost_.insert(table);
    return;
  }
  const Leaf& leaf = found->second;
  if (leaf.identity.empty()) lost_.insert(leaf.table);
  if (lost_.contains(leaf.table)) return;
  if (before != nullptr) {
    // Without an old row the identity stayed the same, but a key outside it may have changed.
    const Tuple& old_row = before->empty() && after != nullptr ? *after : *before;
    if (!leaf.key_in_identity || !outside_slice(leaf, old_row)) mark(leaf, old_row, nullptr);
    if (before->empty()) return;
  }
  if (after != nullptr && !outside_slice(leaf, *after)) mark(leaf, *after, before);
}

void ChangeLog::truncate(std::uint32_t oid) {
  if (const auto found = leaves_.find(oid); found != leaves_.end())
    lost_.insert(found->second.table);
}

void ChangeLog::message(std::string_view prefix, std::string_view content) {
  if (prefix == scope_.marker_prefix) open_marker_ = content;
}

bool ChangeLog::outside_slice(const Leaf& leaf, const Tuple& row) const {
  if (!leaf.key || row.at(*leaf.key).kind != ValueKind::text) return false;
  const std::string_view key = row[*leaf.key].text;
  const auto position = position_of(scope_.function, key);
  return position && !scope_.slice.contains(key, *position);
}

void ChangeLog::mark(const Leaf& leaf, const Tuple& row, const Tuple* before) {
  values_.clear();
  for (const std::size_t place : leaf.identity) {
    // A toasted value arrives as "unchanged", and the old row has it.
    const bool from_old = row.at(place).kind == ValueKind::unchanged && before != nullptr;
    const pgoutput::Value& value = from_old ? before->at(place) : row[place];
    if (value.kind == ValueKind::null && place == leaf.key) return;  // In no slice.
    if (value.kind != ValueKind::text) {
      lost_.insert(leaf.table);
      return;
    }
    values_.push_back(value.text);
  }
  const std::size_t start = records_.size();
  records_.resize(start + sizeof(RecordHead));
  IdentitySet::pack(values_, records_);
  const RecordHead head{static_cast<std::uint32_t>(leaf.table),
                        static_cast<std::uint32_t>(records_.size() - start - sizeof head)};
  std::memcpy(&records_[start], &head, sizeof head);
  open_.bytes += records_.size() - start;
  if (bytes() > scope_.budget_bytes) forget_rows();
}

void ChangeLog::forget_rows() {
  each_record(records_, [this](std::size_t table, std::string_view) { lost_.insert(table); });
  std::string().swap(records_);
  committed_ = {};
  open_.bytes = 0;
}

}  // namespace ballast::move
