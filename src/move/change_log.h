#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/pgoutput.h"
#include "core/slice.h"
#include "core/snapshot.h"
#include "move/identity_set.h"

namespace ballast::move {

// Turns the change stream into identities of rows that may be in the slice, and keeps them by
// transaction until a snapshot sees it. Does no I/O, and is for one thread at a time.
class ChangeLog : public pgoutput::Listener {
 public:
  struct Table {
    std::vector<std::string> identity;
    std::string key_column;
  };
  struct Scope {
    std::vector<Table> tables;
    // Which of those a leaf belongs to, if that can be told.

    std::function<std::optional<std::size_t>(std::uint32_t leaf)> table_of;
    KeyFunction function;
    Slice slice;
    std::size_t budget_bytes = 0;  // Past this, it forgets rows and reports their tables as lost.
    std::string marker_prefix;
  };

  explicit ChangeLog(Scope scope) : scope_(std::move(scope)) {}

  // The content of the last marker whose transaction has been read to its end.
  [[nodiscard]] const std::string& last_marker() const { return last_marker_; }

  // Moves what the snapshot sees into `changes`, and holds the rest over. Gives the position
  // before which nothing is left, up to the last marker.
  std::uint64_t take(const Snapshot& snapshot, Changes& changes);

  // Enough has committed to be worth taking early, and the budget has room for it in `changes`.
  [[nodiscard]] bool has_a_part_for(const Changes& changes) const;

  [[nodiscard]] bool half_full() const { return bytes() > scope_.budget_bytes / 2; }

  void begin(std::uint32_t xid, std::uint64_t commit_lsn) override;
  void commit(std::uint64_t end_lsn) override;
  void relation(std::uint32_t oid, const std::vector<pgoutput::RelationColumn>& columns) override;
  void change(std::uint32_t oid, const pgoutput::Tuple* before,
              const pgoutput::Tuple* after) override;
  void truncate(std::uint32_t oid) override;
  void message(std::string_view prefix, std::string_view content) override;

 private:
  struct Leaf {
    std::size_t table = 0;
    std::vector<std::size_t> identity;  // Places in a tuple. Empty if a column is missing.
    std::optional<std::size_t> key;
    bool key_in_identity = false;
  };
  struct Transaction {
    std::uint64_t commit_lsn = 0;
    std::uint32_t xid = 0;
    std::uint32_t bytes = 0;  // Of records_.
  };

  [[nodiscard]] std::size_t bytes() const {
    return records_.size() + committed_.size() * sizeof(Transaction);
  }
  [[nodiscard]] bool outside_slice(const Leaf& leaf, const pgoutput::Tuple& row) const;
  void mark(const Leaf& leaf, const pgoutput::Tuple& row, const pgoutput::Tuple* before);
  void forget_rows();

  Scope scope_;
  std::unordered_map<std::uint32_t, Leaf> leaves_;
  std::string records_;  // Table, length and identity of each change, in order.
  std::vector<Transaction> committed_;
  Transaction open_;
  std::set<std::size_t> lost_;
  std::optional<std::string> open_marker_;
  std::string last_marker_;
  std::uint64_t marker_end_ = 0;
  std::vector<std::string_view> values_;
};

}  // namespace ballast::move
