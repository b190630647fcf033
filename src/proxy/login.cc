#include "proxy/login.h"

#include <fmt/core.h>

#include "proxy/auth/digests.h"
#include "router/encoding.h"

namespace ballast::proxy {
namespace {

constexpr Seconds login_limit(60);
constexpr std::size_t longest_packet = 10'000;
constexpr std::uint32_t cancel_code = 80877102;
constexpr std::uint32_t tls_code = 80877103;
constexpr std::uint32_t gss_code = 80877104;

enum class Ask : std::uint8_t { nothing = 0, md5 = 5, sasl = 10, sasl_more = 11, sasl_final = 12 };

void ask(Client& client, Ask what, std::string_view data) {
  Compose(client.replies, 'R').int32(static_cast<std::size_t>(what)).bytes(data);
}

// The first packets have a length, but no type.
Task<std::string> read_packet(Client& client) {
  while (true) {
    const std::string_view input = client.socket.input();
    if (input.size() >= 4) {
      const std::size_t length = Fields(input).int32();
      if (length < 8 || length > longest_packet)
        violate_protocol("invalid length of startup packet");
      if (input.size() >= length) {
        client.socket.consume(length);
        co_return std::string(input.substr(4, length - 4));
      }
    }
    if (client.worker.draining()) throw Fatal(sql_error("57P03", "the proxy is shutting down"));
    if (!client.socket.receive()) co_await client.await_input();
  }
}

Task<std::string> read_answer(Client& client) {
  client.send();
  while (true) {
    if (const auto message = client.next_message(longest_packet)) {
      if (message->type() != 'p')
        violate_protocol("expected an answer to the authentication request");
      co_return std::string(message->body());
    }
    co_await client.await_input();
  }
}

// The requester learns from the closed connection that its next query is safe from the request.
Task<> pass_on_cancel(Client& client, Fields fields) {
  const std::uint32_t target = fields.int32();
  const std::uint32_t secret = fields.int32();
  const std::vector<Worker*>& workers = client.worker.shared.workers;
  Worker& owner = *workers[target % workers.size()];
  const auto done = std::make_shared<bool>(false);
  owner.loop.post([&owner, &requester = client.worker, number = client.id, target, secret, done] {
    owner.cancel(target, secret);
    requester.loop.post([&requester, number, done] {
      *done = true;
      requester.wake(number);
    });
  });
  while (!*done) co_await client.waiter.sleep();
}

void answer_encryption_request(Client& client, std::uint32_t code) {
  // Bytes sent before the handshake would otherwise pass for encrypted ones.
  if (client.has_tls() || !client.socket.input().empty())
    violate_protocol("received unencrypted data after an encryption request");
  const bool accepted = code == tls_code && client.worker.shared.tls;
  client.replies = accepted ? "S" : "N";
  client.send();
  client.socket.send_now();
  if (accepted) client.start_tls();
}

void read_startup(Client& client, std::uint32_t version, Fields fields) {
  if (version >> 16 != 3) {
    throw sql_error("0A000", fmt::format("unsupported frontend protocol {}.{}", version >> 16,
                                         version & 0xFFFF));
  }
  std::vector<std::string_view> unknown;
  for (std::string_view name = fields.text(); !name.empty(); name = fields.text()) {
    const std::string_view value = fields.text();
    if (name == "user") {
      client.user = value;
    } else if (name.starts_with("_pq_.")) {
      unknown.push_back(name);
    } else if (name == "replication") {
      if (value != "false" && value != "off" && value != "0") {
        throw refusal("the proxy takes no replication connections", "", "Connect to the shard.");
      }
    } else if (name != "database") {
      client.settings.start_with(name, value);
    }
  }
  if (client.user.empty()) throw sql_error("28000", "no user name in the startup packet");
  if ((version & 0xFFFF) == 0 && unknown.empty()) return;
  Compose negotiation(client.replies, 'v');
  negotiation.int32(3 << 16).int32(unknown.size());
  for (const std::string_view name : unknown) negotiation.text(name);
}

Task<bool> check_md5(Client& client, const User& user) {
  const std::string salt = random_bytes(4);
  ask(client, Ask::md5, salt);
  const std::string answer = co_await read_answer(client);
  co_return same_secret(Fields(answer).text(), "md5" + md5_hex(user.md5 + salt));
}

Task<bool> check_scram(Client& client, const User& user) {
  ScramExchange scram(user.verifier, router::to_base64(random_bytes(18)),
                      client.has_tls() ? client.worker.shared.tls->end_point() : "");
  std::string offer;
  for (const std::string_view mechanism : scram.mechanisms()) offer.append(mechanism) += '\0';
  ask(client, Ask::sasl, offer + '\0');
  const std::string first = co_await read_answer(client);
  Fields fields(first);
  const std::string_view mechanism = fields.text();
  ask(client, Ask::sasl_more, scram.challenge(mechanism, fields.value().value_or("")));
  const std::string final = co_await read_answer(client);
  const std::optional<std::string> proof = scram.conclude(final);
  if (proof) ask(client, Ask::sasl_final, *proof);
  co_return proof.has_value();
}

Task<> authenticate(Client& client) {
  if (client.options.require_tls && !client.has_tls()) {
    throw sql_error("28000", "the proxy takes only TLS connections", "",
                    "Connect with sslmode=require or stricter.");
  }
  if (!client.options.trust) {
    const User user = client.worker.shared.users.find(client.user);
    Task<bool> check = user.md5.empty() ? check_scram(client, user) : check_md5(client, user);
    const bool known = co_await check;
    if (!known)
      throw sql_error("28P01",
                      fmt::format("password authentication failed for user \"{}\"", client.user));
  }
  ask(client, Ask::nothing, "");
}

}  // namespace

Task<bool> log_in(Client& client) {
  client.deadline = after(login_limit);
  // A client may ask for GSS and for TLS, once each.
  for (int requests = 0;; ++requests) {
    const std::string packet = co_await read_packet(client);
    Fields fields(packet);
    const std::uint32_t code = fields.int32();
    if (code == cancel_code) {
      co_await pass_on_cancel(client, fields);
      co_return false;
    }
    if ((code != tls_code && code != gss_code) || requests == 2) {
      read_startup(client, code, fields);
      break;
    }
    answer_encryption_request(client, code);
  }
  if (client.worker.shared.clients > client.options.most_clients) {
    throw sql_error("53300", "sorry, too many clients already",
                    fmt::format("The proxy takes {}.", client.options.most_clients),
                    "Raise --max-clients.");
  }
  co_await authenticate(client);
  co_await client.report_parameters();
  Compose(client.replies, 'K').int32(client.id).int32(client.secret);
  Compose(client.replies, 'Z').bytes("I");
  client.send();
  co_return true;
}

}  // namespace ballast::proxy
