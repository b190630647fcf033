#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "pg/connection.h"

namespace ballast::pg {

struct Volume {
  std::int64_t rows = 0;
  std::int64_t bytes = 0;

  Volume& operator+=(const Volume& more) {
    rows += more.rows;
    bytes += more.bytes;
    return *this;
  }
};

// Hands each message of a COPY TO that has begun (one row each) to `consume`, and gives the
// server's own count of rows. It returns only if the server confirmed the whole COPY.
std::int64_t read_copy(Connection& source, const std::function<void(std::string_view)>& consume);

// Runs `copy_out` on `source` and `copy_in` on `target`, and passes the data through unparsed.
// Either may have other statements before its COPY, and `copy_in` after it. `passed` hears of each
// batch, and may sleep to slow the copy. Returns only if both servers confirmed the same number of
// rows; after a failure both connections are closed. The target must be in a transaction.
Volume pipe_copy(Connection& source, const std::string& copy_out, Connection& target,
                 const std::string& copy_in, const std::function<void(Volume)>& passed = {});

struct Sink {
  Connection* target = nullptr;
  std::string copy_in;
};

// As pipe_copy(), for several targets. The first column of `copy_out` is a smallint: the sink that
// the rest of the row is for. Gives what each one stored.
std::vector<Volume> fan_copy(Connection& source, const std::string& copy_out, bool binary,
                             const std::vector<Sink>& sinks,
                             const std::function<void(Volume)>& passed = {});

}  // namespace ballast::pg
