#include "pg/copy.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <utility>

#include "core/error.h"

namespace ballast::pg {
namespace {

constexpr std::size_t batch_bytes = std::size_t{64} * 1024;

void write_copy(Connection& target, std::string_view data) {
  // In pieces, so that libpq does not hold a second copy of a huge row.
  for (std::size_t at = 0; at < data.size(); at += 2 * batch_bytes) {
    const std::string_view piece = data.substr(at, 2 * batch_bytes);
    if (PQputCopyData(target.native(), piece.data(), static_cast<int>(piece.size())) != 1) {
      target.fail_lost();
    }
    target.flush();
  }
}

Volume pass_through(Connection& source, Connection& target,
                    const std::function<void(Volume)>& passed) {
  std::string batch;
  Volume unreported;
  Volume total;
  const auto send_batch = [&] {
    write_copy(target, batch);
    batch.clear();
    total.bytes += unreported.bytes;
    if (passed) passed(unreported);
    unreported = {};
  };
  total.rows = read_copy(source, [&](std::string_view row) {
    unreported += {1, static_cast<std::int64_t>(row.size())};
    if (row.size() < batch_bytes) {
      batch += row;
    } else {
      write_copy(target, std::exchange(batch, {}));
      write_copy(target, row);
    }
    if (static_cast<std::size_t>(unreported.bytes) >= batch_bytes) send_batch();
  });
  send_batch();
  if (PQputCopyEnd(target.native(), nullptr) != 1) target.fail_lost();
  target.flush();
  if (const std::int64_t stored = target.receive().front().affected(); stored != total.rows) {
    throw Error(ErrorKind::mismatch,
                fmt::format("{} sent {} rows, but {} stored {}", source.label(), total.rows,
                            target.label(), stored));
  }
  return total;
}

}  // namespace

std::int64_t read_copy(Connection& source, const std::function<void(std::string_view)>& consume) {
  while (true) {
    char* data = nullptr;
    const int size = PQgetCopyData(source.native(), &data, 1);
    const std::unique_ptr<char, decltype(&PQfreemem)> owned(data, PQfreemem);
    if (size > 0) {
      consume({data, static_cast<std::size_t>(size)});
    } else if (size == 0) {
      source.await_input(Seconds(1));
    } else if (size == -1) {
      return source.receive().back().affected();
    } else {
      source.fail_lost();
    }
  }
}

Volume pipe_copy(Connection& source, const std::string& copy_out, Connection& target,
                 const std::string& copy_in, const std::function<void(Volume)>& passed) {
  try {
    source.send(copy_out);
    target.execute(copy_in);
    source.receive();
    return pass_through(source, target, passed);
  } catch (...) {
    source.close();
    target.close();
    throw;
  }
}

}  // namespace ballast::pg
