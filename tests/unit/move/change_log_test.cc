#include "move/change_log.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "core/error.h"
#include "core/sql_text.h"

namespace ballast::move {
namespace {

using pgoutput::Tuple;
using Kind = pgoutput::Value::Kind;

constexpr std::uint32_t leaf = 16400;

// t(k, id), of which keys 100..200 move.
ChangeLog log_of(const std::vector<std::string>& identity, std::size_t budget = 1 << 20) {
  ChangeLog log(
      {{{identity, "k"}},
       [](std::uint32_t oid) { return oid == leaf ? std::optional<std::size_t>(0) : std::nullopt; },
       {},
       {RangeSet(Range{100, 199})},
       budget,
       "ours"});
  log.relation(leaf, {{"k", identity.size() == 2}, {"id", true}});
  return log;
}

Tuple row(std::string_view key, std::string_view id) {
  return {{Kind::text, key}, {Kind::text, id}};
}

void commit(ChangeLog& log, std::uint32_t xid, const Tuple* before, const Tuple& after) {
  log.begin(xid, std::uint64_t{xid} * 10);
  log.change(leaf, before, &after);
  log.commit(std::uint64_t{xid} * 10 + 5);
}

void mark(ChangeLog& log, std::uint64_t lsn) {
  log.begin(1, lsn - 1);
  log.message("ours", "marker");
  log.commit(lsn);
}

std::set<std::string> ids_in(Changes& changes) {
  changes.rows[0].settle();
  std::set<std::string> ids;
  changes.rows[0].each_batch([&ids](const Batch& batch) {
    for (const std::string& id : sql::parse_array(batch.back())) ids.insert(id);
  });
  return ids;
}

std::set<std::string> take_all(ChangeLog& log) {
  Changes changes;
  log.take(Snapshot("999:999:"), changes);
  return ids_in(changes);
}

TEST(ChangeLog, HoldsOverExactlyWhatTheSnapshotDoesNotSee) {
  EXPECT_TRUE(rc::check([] {
    ChangeLog log = log_of({"k", "id"});
    std::set<std::string> seen;
    std::set<std::string> held;
    std::string running;
    std::uint64_t safe_to_confirm = 1000;
    for (std::uint32_t xid = 10; xid < 30; ++xid) {
      const std::string id = std::to_string(xid);
      commit(log, xid, nullptr, row("150", id));
      const bool visible = *rc::gen::arbitrary<bool>();
      (visible ? seen : held).insert(id);
      if (visible) continue;
      running += (running.empty() ? "" : ",") + id;
      safe_to_confirm = std::min(safe_to_confirm, std::uint64_t{xid} * 10);
    }
    mark(log, 1000);
    Changes changes;
    RC_ASSERT(log.take(Snapshot("10:30:" + running), changes) == safe_to_confirm);
    RC_ASSERT(ids_in(changes) == seen);
    RC_ASSERT(take_all(log) == held);
  }));
}

TEST(ChangeLog, MarksRowsThatEnterOrLeaveTheSliceAndNoOthers) {
  ChangeLog log = log_of({"k", "id"});
  const Tuple inside = row("150", "left");
  const Tuple outside = row("5", "never");
  commit(log, 10, &inside, outside);
  commit(log, 11, &outside, row("150", "entered"));
  commit(log, 12, nullptr, outside);
  EXPECT_EQ(take_all(log), (std::set<std::string>{"left", "entered"}));
}

TEST(ChangeLog, AnUpdateMayHaveLeftTheSliceWhereTheKeyIsNotInTheIdentity) {
  ChangeLog log = log_of({"id"});
  const Tuple no_old_row;
  commit(log, 10, &no_old_row, row("5", "updated"));
  commit(log, 11, nullptr, row("5", "inserted"));
  EXPECT_EQ(take_all(log), std::set<std::string>{"updated"});
}

TEST(ChangeLog, ReadsAToastedIdentityFromTheOldRow) {
  ChangeLog log = log_of({"k", "id"});
  const Tuple before = row("5", "long");
  commit(log, 10, &before, {{Kind::text, "150"}, {Kind::unchanged}});
  EXPECT_EQ(take_all(log), std::set<std::string>{"long"});
}

TEST(ChangeLog, ReportsATableAsLostRatherThanDropItsRows) {
  const Tuple inside = row("150", "1");
  for (const bool overflow : {true, false}) {
    ChangeLog log = log_of({"k", "id"}, 100);
    for (std::uint32_t xid = 10; overflow && xid < 20; ++xid) commit(log, xid, nullptr, inside);
    if (!overflow) log.change(leaf + 1, nullptr, &inside);
    Changes changes;
    log.take(Snapshot("999:999:"), changes);
    EXPECT_EQ(changes.lost, std::set<std::size_t>{0});
  }
}

TEST(Decoder, NeverReadsPastAMessage) {
  EXPECT_TRUE(rc::check([](const std::string& rest) {
    pgoutput::Listener ignoring;
    const std::string message = *rc::gen::elementOf(std::string("BCRIUDTM")) + rest;
    try {
      pgoutput::Decoder().decode(message, ignoring);
    } catch (const Error& error) {
      RC_ASSERT(error.kind() == ErrorKind::database);
    }
  }));
}

}  // namespace
}  // namespace ballast::move
