#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "core/units.h"
#include "pg/connection.h"

namespace ballast::move {

// Work that a lane has just done.
struct Work {
  // Rows and bytes copied or deleted. A scan that only reads, as a proof does, has none.
  std::int64_t rows = 0;
  std::int64_t bytes = 0;
  Seconds busy{};           // How long it kept the servers working.
  bool on_network = false;  // The bytes travelled between the shards.
  // The servers go on with this chunk while its lane sleeps, so its time is booked at its end.
  bool mid_chunk = false;
};

// The most that the next chunk should take. Zero rows or bytes means no limit.
struct ChunkLimit {
  Seconds time{};
  std::int64_t rows = 0;
  std::int64_t bytes = 0;
  int lanes = 1;  // That take chunks now.

  // For chunks that are only read, to which no cap applies.
  [[nodiscard]] ChunkLimit uncapped() const { return {time, 0, 0, lanes}; }
};

// Paces one move's copy, proof or cleanup (I6). Safe from any thread.
class Throttle {
 public:
  struct Scope {
    Fleet fleet;
    std::string catalog_url;
    std::vector<Shard> shards;  // Those that the work loads: the source first, if it does.
    std::string slot;           // The move's slot on the first of them, if it has one.
    bool all_in_fleet = true;   // So that the catalog's word on a shard of that name holds.
  };

  // Lives while a lane works on a chunk. A rest begins once all such lanes sleep in spend().
  class Shift {
   public:
    explicit Shift(Throttle& throttle);
    ~Shift();
    Shift(const Shift&) = delete;
    Shift& operator=(const Shift&) = delete;

   private:
    Throttle& throttle_;
  };

  Throttle(Scope scope, Rate cap);
  ~Throttle();

  // The operator's cap, which may change while the move runs.
  void set_cap(Rate cap);

  // Why no new chunk should start now, or empty.
  [[nodiscard]] std::string halt() const;
  // What slows the work now, or empty.
  [[nodiscard]] std::string reason() const;
  // How many of `most` lanes should work now: at least one.
  [[nodiscard]] int lanes(int most) const;
  [[nodiscard]] ChunkLimit chunk_limit() const;
  // Nothing holds the work below two lanes, so upkeep may run at full speed too.
  [[nodiscard]] bool has_room() const;
  // So much WAL waits for a round that work which keeps one snapshot must give way (I6).
  [[nodiscard]] bool backlogged() const;

  // Sleeps until the work is paid for. Fails with `interrupted`.
  void spend(const Work& work);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The 99th percentile, in milliseconds, of a short burst of ballast's probe on that shard.
[[nodiscard]] double probe_p99_ms(pg::Connection& shard);

}  // namespace ballast::move
