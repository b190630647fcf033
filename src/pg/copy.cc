#include "pg/copy.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <array>
#include <charconv>
#include <utility>

#include "core/error.h"

namespace ballast::pg {
namespace {

constexpr std::size_t batch_bytes = std::size_t{64} * 1024;
// A COPY that has sent this much will not be hurt by a nap.
constexpr std::size_t bulk_bytes = std::size_t{1} << 20U;
constexpr Seconds bulk_nap(0.001);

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

// The writing end of a COPY that has begun.
class Outlet {
 public:
  Outlet(Connection& target, const std::function<void(Volume)>& passed)
      : target_(target), passed_(passed) {}

  void add(std::string_view data, std::int64_t rows) {
    unreported_ += {rows, std::ssize(data)};
    if (data.size() < batch_bytes) {
      batch_ += data;
    } else {
      write_copy(target_, std::exchange(batch_, {}));
      write_copy(target_, data);
    }
    if (static_cast<std::size_t>(unreported_.bytes) >= batch_bytes) send_batch();
  }

  void end() {
    send_batch();
    if (PQputCopyEnd(target_.native(), nullptr) != 1) target_.fail_lost();
    target_.flush();
  }

  [[nodiscard]] Volume stored() { return {target_.receive().front().affected(), bytes_}; }

 private:
  void send_batch() {
    write_copy(target_, batch_);
    batch_.clear();
    bytes_ += unreported_.bytes;
    if (passed_) passed_(unreported_);
    unreported_ = {};
  }

  Connection& target_;
  const std::function<void(Volume)>& passed_;
  std::string batch_;
  Volume unreported_;
  std::int64_t bytes_ = 0;
};

using Outlets = std::vector<Outlet>;

// `deal` hands each message of the source to the outlets that it is for.
template <typename Deal>
std::vector<Volume> pass_through(Connection& source, const std::string& copy_out,
                                 const std::vector<Sink>& sinks,
                                 const std::function<void(Volume)>& passed, Deal deal) {
  try {
    source.send(copy_out);
    for (const Sink& sink : sinks) sink.target->send(sink.copy_in);
    Outlets outlets;
    for (const Sink& sink : sinks) {
      sink.target->receive();
      outlets.emplace_back(*sink.target, passed);
    }
    source.receive();
    const std::int64_t sent =
        read_copy(source, [&](std::string_view message) { deal(message, outlets); });
    for (Outlet& outlet : outlets) outlet.end();
    std::vector<Volume> volumes;
    std::int64_t stored = 0;
    for (Outlet& outlet : outlets) stored += volumes.emplace_back(outlet.stored()).rows;
    if (stored == sent) return volumes;
    throw Error(
        ErrorKind::mismatch,
        fmt::format("{} sent {} rows, but {} stored {}", source.label(), sent,
                    sinks.size() == 1 ? sinks.front().target->label() : "its targets", stored));
  } catch (...) {
    source.close();
    for (const Sink& sink : sinks) sink.target->close();
    throw;
  }
}

void deal_text(std::string_view row, Outlets& outlets) {
  const std::size_t tab = row.find('\t');
  std::size_t sink = outlets.size();
  std::from_chars(row.begin(), row.begin() + tab, sink);
  outlets.at(sink).add(row.substr(tab + 1), 1);
}

unsigned read_int16(std::string_view bytes, std::size_t at) {
  return static_cast<unsigned char>(bytes.at(at)) * 256U +
         static_cast<unsigned char>(bytes.at(at + 1));
}

// A row is its count of fields, then each field's length and bytes. The file's header comes with
// the first message, and a count of -1 ends it.
void deal_binary(std::string_view row, Outlets& outlets) {
  constexpr std::size_t header_bytes = 19;
  constexpr std::size_t sink_at = 6;
  const auto to_all = [&outlets](std::string_view data) {
    for (Outlet& outlet : outlets) outlet.add(data, 0);
  };
  // No row has as many fields as "PG" would say.
  if (row.starts_with("PGCOPY")) {
    to_all(row.substr(0, header_bytes));
    row.remove_prefix(header_bytes);
  }
  if (row.size() <= 2) return to_all(row);
  const unsigned fields = read_int16(row, 0) - 1;
  const std::array count{static_cast<char>(fields / 256), static_cast<char>(fields % 256)};
  Outlet& outlet = outlets.at(read_int16(row, sink_at));
  outlet.add({count.data(), count.size()}, 0);
  outlet.add(row.substr(sink_at + 2), 1);
}

}  // namespace

std::int64_t read_copy(Connection& source, const std::function<void(std::string_view)>& consume) {
  for (std::size_t bytes = 0;;) {
    char* data = nullptr;
    const int size = PQgetCopyData(source.native(), &data, 1);
    const std::unique_ptr<char, decltype(&PQfreemem)> owned(data, PQfreemem);
    if (size > 0) {
      consume({data, static_cast<std::size_t>(size)});
      bytes += static_cast<std::size_t>(size);
    } else if (size == 0) {
      if (bytes > bulk_bytes) source.let_input_gather(bulk_nap);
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
  return pass_through(source, copy_out, {{&target, copy_in}}, passed,
                      [](std::string_view row, Outlets& outlets) { outlets.front().add(row, 1); })
      .front();
}

std::vector<Volume> fan_copy(Connection& source, const std::string& copy_out, bool binary,
                             const std::vector<Sink>& sinks,
                             const std::function<void(Volume)>& passed) {
  return pass_through(source, copy_out, sinks, passed, binary ? deal_binary : deal_text);
}

}  // namespace ballast::pg
