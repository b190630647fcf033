#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proxy/request.h"
#include "proxy/settings.h"
#include "router/view.h"

// Decides where a request runs. No I/O.
namespace ballast::proxy {

using router::ShardId;

// The hints that a client has given with SET.
struct Hints {
  std::optional<Hint> session;
  std::optional<Hint> committed;  // What a rollback returns the session's to.
  std::optional<Hint> local;

  void end_transaction(bool commit);
};

struct Key {
  std::string text;  // Canonical.
  Position position = 0;
  router::Route route;
  const Salt* salt = nullptr;  // In the view, if the key is salted. Then this is one way of it.
  int way = 0;

  // The arguments of ballast.guard().
  [[nodiscard]] std::string guard_arguments() const;
};

// Turns what a client sent into keys.
struct KeyPlacer {
  const router::View& view;
  const Dialect& dialect;
  const Schema& schema;
  // The positions that a server has given, where only a server can.
  const std::map<std::string, Position, std::less<>>& asked;
  std::vector<std::string> to_ask;

  // Nothing unless it is sure. A key in `to_ask` gets a place that means nothing.
  [[nodiscard]] std::optional<Key> place(std::string_view text);
  [[nodiscard]] Error unreadable(std::string_view text) const;
  // The way of a salted key that holds this value of its column, if that is sure.
  [[nodiscard]] std::optional<int> way_for(const Key& key, KeyType type,
                                           std::string_view value) const;
  [[nodiscard]] Key with_way(Key key, int way) const;
};

// One run of one command.
struct Call {
  std::size_t step = 0;  // A Query or a Bind.
  const Command* command = nullptr;
  std::size_t first_key = 0;
  std::size_t end_key = 0;
  bool owned_only = false;
  bool gathers = false;
};

struct Placement {
  enum class Kind : std::uint8_t { anywhere, shard, scatter, copy };

  Kind kind = Kind::anywhere;
  std::optional<ShardId> shard;  // For a COPY, only if a hint or the transaction fixes it.
  std::optional<ShardId> venue;  // Without one: a shard that has the tables that it only prepares.
  std::vector<ShardId> shards;   // Of a scatter, in order.
  std::vector<Call> calls;
  std::vector<Key> keys;
  std::vector<std::string> settings;  // The names of those that it may change.
  Hints hints;                        // Once it has succeeded.
};

struct Situation {
  const Hints& hints;
  std::optional<ShardId> pinned;  // The shard that the transaction is bound to.
  const std::vector<Key>& earlier_keys;
  bool own_search_path = false;
};

// Fails with the error for the client if any part of the request cannot be placed for sure. The
// result means nothing while `placer.to_ask` has keys.
[[nodiscard]] Placement place(const Request& request, const Situation& situation,
                              KeyPlacer& placer);

// The error for keys that are on more than one shard.
[[nodiscard]] Error spans_shards(const router::View& view, const std::vector<Key>& keys,
                                 const std::vector<ShardId>& named);

}  // namespace ballast::proxy
