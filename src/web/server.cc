#include "web/server.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <httplib.h>
#include <openssl/crypto.h>

#include <csignal>
#include <future>

#include "control/service.h"
#include "core/text.h"
#include "os/interrupt.h"
#include "web/documents.h"
#include "web/metrics.h"

namespace ballast::web {
namespace {

using httplib::Request;
using httplib::Response;

const char* const index_html =
#include "embedded/index.html.inc"
    ;
const char* const style_css =
#include "embedded/style.css.inc"
    ;
const char* const app_js =
#include "embedded/app.js.inc"
    ;

// The parameter also keeps httplib from compressing it, at a Brotli level that takes seconds.
constexpr const char* json_type = "application/json; charset=utf-8";
constexpr int most_simulated_shards = 64;
constexpr std::size_t threads = 32;  // Each open page holds one.

bool is_loopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "::1" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && host.starts_with("127."));
}

// Any site can point a name of its own at 127.0.0.1, and have its visitors read what is there.
bool asked_for_loopback(const Request& request) {
  const std::string host = to_lower(request.get_header_value("Host"));
  return is_loopback(host.ends_with(']') ? host : host.substr(0, host.rfind(':')));
}

bool presents(const Request& request, const httplib::Headers::value_type& header) {
  const std::string given = request.get_header_value(header.first);
  return given.size() == header.second.size() &&
         CRYPTO_memcmp(given.data(), header.second.data(), given.size()) == 0;
}

void fail(Response& response, int status, const Error& error) {
  response.status = status;
  response.set_content(error_json(error), json_type);
}

int status_of(const Error& error) {
  if (error.kind() == ErrorKind::invalid) return 400;
  return error.kind() == ErrorKind::refused ? 409 : 503;
}

int shard_count(const Request& request, const char* name) {
  const std::int64_t count = parse_integer(request.get_param_value(name)).value_or(0);
  if (count >= 1 && count <= most_simulated_shards) return static_cast<int>(count);
  throw Error(ErrorKind::invalid,
              fmt::format("\"{}\" must be a number from 1 to {}", name, most_simulated_shards));
}

httplib::Server::Handler answer(const char* type, std::function<std::string(const Request&)> body) {
  return [type, body = std::move(body)](const Request& request, Response& response) {
    try {
      response.set_content(body(request), type);
    } catch (const Error& error) {
      fail(response, status_of(error), error);
    }
  };
}

void add_routes(httplib::Server& http, control::Service& service) {
  const auto file = [&http](const char* path, const char* type, const char* content) {
    // A provider of known length is sent as it is.
    http.Get(path, [=](const Request&, Response& response) {
      response.set_content_provider(
          std::strlen(content), type,
          [content](std::size_t offset, std::size_t length, httplib::DataSink& sink) {
            return sink.write(content + offset, length);
          });
    });
  };
  file("/", "text/html; charset=utf-8", index_html);
  file("/style\\.css", "text/css; charset=utf-8", style_css);
  file("/app\\.js", "text/javascript; charset=utf-8", app_js);
  http.Get("/metrics", answer("text/plain; version=0.0.4; charset=utf-8",
                              [&](const Request&) { return metrics_text(service.view()); }));
  http.Get("/api/state",
           answer(json_type, [&](const Request&) { return state_json(service.view()); }));
  http.Get("/api/simulate", answer(json_type, [](const Request& request) {
             return comparison_json(shard_count(request, "from"), shard_count(request, "to"));
           }));
  for (const auto& [name, action] : {std::pair("pause", &control::Service::pause),
                                     std::pair("resume", &control::Service::resume),
                                     std::pair("abort", &control::Service::abort)}) {
    http.Post(fmt::format(R"(/api/moves/(\d{{1,18}})/{})", name),
              answer(json_type, [&service, action = action](const Request& request) {
                (service.*action)(std::stoll(request.matches[1]));
                return "{}";
              }));
  }
  http.Post(R"(/api/proposals/(\w{1,64})/approve)", answer(json_type, [&](const Request& request) {
              service.approve(request.matches[1]);
              return "{}";
            }));
}

}  // namespace

Server::Server(const std::string& host, int port, std::string token)
    : http_(std::make_unique<httplib::Server>()),
      token_(std::move(token)),
      loopback_(is_loopback(host)),
      port_(port) {
  // httplib's own choice, SO_REUSEPORT, would let two servers share a port unnoticed.
  http_->set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  if (port == 0) port_ = http_->bind_to_any_port(host);
  if (port == 0 ? port_ < 0 : !http_->bind_to_port(host, port)) {
    throw Error(ErrorKind::invalid, fmt::format("could not listen on {}:{}", host, port),
                "The port is in use, or the address is not one of this machine's.",
                "Give --listen another HOST:PORT.");
  }
}

Server::~Server() = default;

void Server::run(control::Service& service) {
  using Outcome = httplib::Server::HandlerResponse;
  http_->new_task_queue = [] { return std::make_unique<httplib::ThreadPool>(threads).release(); };
  http_->set_payload_max_length(0).set_keep_alive_timeout(1).set_tcp_nodelay(true);
  http_->set_default_headers(
      {{"Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"},
       {"X-Content-Type-Options", "nosniff"},
       {"Cache-Control", "no-store"}});
  http_->set_pre_routing_handler([this](const Request& request, Response& response) {
    // Browsers send a password unasked, also for another site's form. So it only serves to read.
    const bool reads = request.method == "GET" || request.method == "HEAD";
    if (presents(request, {"Authorization", "Bearer " + token_}) ||
        (reads &&
         ((loopback_ && asked_for_loopback(request)) ||
          presents(request, httplib::make_basic_authentication_header("ballast", token_))))) {
      return Outcome::Unhandled;
    }
    response.set_header("WWW-Authenticate", reads ? "Basic realm=\"ballast\"" : "Bearer");
    fail(
        response, 401,
        {ErrorKind::refused, "this needs the token", "",
         R"(Send "Authorization: Bearer TOKEN", or sign in as "ballast" with it as the password.)"});
    return Outcome::Handled;
  });
  add_routes(*http_, service);

  auto listening = std::async(std::launch::async, [this] { http_->listen_after_bind(); });
  while (listening.wait_for(Seconds(0.05)) != std::future_status::ready) {
    if (os::interrupted()) http_->stop();
  }
  // The service ends with an interrupt too, and must not go on unseen.
  if (!os::interrupted()) std::ignore = std::raise(SIGTERM);
}

}  // namespace ballast::web
