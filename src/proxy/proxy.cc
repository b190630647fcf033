#include "proxy/proxy.h"

#include <sys/resource.h>

#include <csignal>
#include <list>
#include <thread>

#include "os/interrupt.h"
#include "os/log.h"
#include "proxy/net/listener.h"
#include "proxy/worker.h"

namespace ballast::proxy {
namespace {

constexpr Seconds interrupt_check(0.1);
constexpr Seconds reload_gap(2);

void raise_descriptor_limit(const Options& options) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur < options.most_clients) {
    log::warning("the limit of {} open files allows fewer clients than --max-clients",
                 limit.rlim_cur);
  }
}

void keep_current(const std::stop_token& stop, Shared& shared) {
  while (os::sleep_unless_stopped(stop, reload_gap)) {
    shared.users.reload();
    shared.schema.refresh();
  }
}

}  // namespace

void run(const Options& options, const std::function<void(int port)>& listening) {
  Listener listener(options.host, options.port);
  if (options.trust && !listener.loopback_only()) {
    throw Error(ErrorKind::invalid, "cannot use --trust beyond loopback",
                "Anyone could log in as any role.", "Give --auth-file instead.");
  }
  std::signal(SIGPIPE, SIG_IGN);  // NOLINT(concurrency-mt-unsafe): no other thread runs yet.
  raise_descriptor_limit(options);
  const auto shared = std::make_unique<Shared>(options);
  std::list<Worker> workers;
  for (std::uint32_t index = 0; index < options.threads; ++index)
    shared->workers.push_back(&workers.emplace_back(*shared, index));
  listening(listener.port());

  const std::jthread reloader(keep_current, std::ref(*shared));
  std::vector<std::jthread> threads;
  for (Worker& worker : workers) threads.emplace_back([&worker] { worker.run(); });
  for (std::size_t next = 0; !os::interrupted();) {
    if (const std::optional<int> descriptor = listener.accept(interrupt_check)) {
      Worker& worker = *shared->workers[next++ % workers.size()];
      worker.loop.post([&worker, descriptor] { worker.adopt(*descriptor); });
    }
  }
  listener.close();
  log::info("draining: no new clients, and open transactions get {}",
            format_duration(options.drain_limit));
  for (Worker& worker : workers) worker.loop.post([&worker] { worker.drain(); });
}

}  // namespace ballast::proxy
