#include <fmt/core.h>
#include <hiredis/hiredis.h>
#include <httplib.h>

#include <nlohmann/json.hpp>
#include <regex>

#include "core/error.h"
#include "core/text.h"
#include "router/encoding.h"
#include "router/export/store.h"

namespace ballast::router {
namespace {

constexpr timeval wait_limit{5, 0};

constexpr const char* redis_script = R"(
  local held = tonumber(redis.call('GET', KEYS[2]) or 0)
  if held >= tonumber(ARGV[1]) and redis.call('EXISTS', KEYS[1]) == 1 then return held end
  redis.call('MSET', KEYS[1], ARGV[2], KEYS[2], ARGV[1])
  redis.call('PUBLISH', KEYS[1], ARGV[1])
  return tonumber(ARGV[1]))";

struct Endpoint {
  std::string scheme;
  std::string user;
  std::string password;
  std::string host;
  int port = 0;
  std::string database;
};

Endpoint parse_endpoint(const std::string& url, const std::string& schemes, int default_port,
                        const char* form) {
  const std::regex pattern(
      "(?:(" + schemes +
      R"()://)?(?:([^:@]*):(.*)@)?(\[[^\]]+\]|[^:/@]+)(?::(\d{1,5}))?(?:/(\d*))?)");
  std::smatch parts;
  if (url.size() > 1000 || !std::regex_match(url, parts, pattern)) {
    throw Error(ErrorKind::invalid, "invalid address of a store", "",
                fmt::format("Write {}.", form));
  }
  const auto decoded = [](const std::string& text) {
    return httplib::detail::decode_url(text, false);
  };
  return {parts[1],
          decoded(parts[2]),
          decoded(parts[3]),
          parts[4],
          parts[5].matched ? std::stoi(parts[5]) : default_port,
          parts[6]};
}

[[noreturn]] void fail(const std::string& label, const std::string& reason) {
  throw Error(ErrorKind::connection_lost, "could not export the map to " + label, reason,
              "Check that it is running, and its address.");
}

std::int64_t redis_command(redisContext* redis, const std::string& label,
                           const std::vector<std::string>& words) {
  std::vector<const char*> texts;
  std::vector<std::size_t> sizes;
  for (const std::string& word : words) {
    texts.push_back(word.data());
    sizes.push_back(word.size());
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(
      static_cast<redisReply*>(
          redisCommandArgv(redis, static_cast<int>(words.size()), texts.data(), sizes.data())),
      freeReplyObject);
  if (!reply || reply->type == REDIS_REPLY_ERROR) fail(label, reply ? reply->str : redis->errstr);
  return reply->integer;
}

std::int64_t put_in_redis(const Endpoint& endpoint, const std::string& label,
                          const std::vector<std::string>& command) {
  std::string host = endpoint.host;
  std::erase_if(host, [](char next) { return next == '[' || next == ']'; });
  const std::unique_ptr<redisContext, void (*)(redisContext*)> redis(
      redisConnectWithTimeout(host.c_str(), endpoint.port, wait_limit), redisFree);
  if (!redis || redis->err != 0) fail(label, redis ? redis->errstr : "");
  redisSetTimeout(redis.get(), wait_limit);
  if (!endpoint.password.empty()) {
    redis_command(redis.get(), label,
                  {"AUTH", endpoint.user.empty() ? "default" : endpoint.user, endpoint.password});
  }
  if (!endpoint.database.empty()) redis_command(redis.get(), label, {"SELECT", endpoint.database});
  return redis_command(redis.get(), label, command);
}

std::int64_t put_in_etcd(const Endpoint& endpoint, const std::string& label, const std::string& key,
                         std::int64_t version, const std::string& document) {
  using Json = nlohmann::json;
  httplib::Client etcd(fmt::format("{}://{}:{}", endpoint.scheme.empty() ? "http" : endpoint.scheme,
                                   endpoint.host, endpoint.port));
  etcd.set_connection_timeout(wait_limit.tv_sec);
  const auto post = [&](const char* path, const Json& body) {
    const httplib::Result answer = etcd.Post(path, body.dump(), "application/json");
    if (!answer || answer->status != 200)
      fail(label, answer ? answer->body.substr(0, 300) : to_string(answer.error()));
    Json parsed = Json::parse(answer->body, nullptr, false);
    if (!parsed.contains("header")) fail(label, "It does not answer as etcd does.");
    return parsed;
  };
  if (!endpoint.user.empty()) {
    const Json login =
        post("/v3/auth/authenticate", {{"name", endpoint.user}, {"password", endpoint.password}});
    etcd.set_default_headers({{"Authorization", login.value("token", "")}});
  }
  // etcd compares values as text, so the version is padded.
  const auto padded = [](std::int64_t number) { return to_base64(fmt::format("{:020}", number)); };
  const std::string map_key = to_base64(key);
  const std::string version_key = to_base64(key + "/version");
  const auto put = [](const std::string& at, const std::string& value) {
    return Json{{"request_put", {{"key", at}, {"value", value}}}};
  };
  const Json answer = post(
      "/v3/kv/txn",
      {{"compare",
        Json::array(
            {{{"key", version_key},
              {"target", "VALUE"},
              {"result", "GREATER"},
              {"value", padded(version - 1)}},
             {{"key", map_key}, {"target", "VERSION"}, {"result", "GREATER"}, {"version", 0}}})},
       {"success", Json::array({{{"request_range", {{"key", version_key}}}}})},
       {"failure",
        Json::array({put(map_key, to_base64(document)), put(version_key, padded(version))})}});
  const std::string held =
      answer.value(Json::json_pointer("/responses/0/response_range/kvs/0/value"), "");
  return parse_integer(from_base64(held).value_or("")).value_or(version);
}

}  // namespace

Store redis_store(const std::string& url, const std::string& key) {
  const Endpoint endpoint =
      parse_endpoint(url, "redis", 6379, "redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]");
  const std::string label = fmt::format("Redis at {}:{}", endpoint.host, endpoint.port);
  return {label, [=](std::int64_t version, const std::string& document) {
            return put_in_redis(endpoint, label,
                                {"EVAL", redis_script, "2", key, key + "/version",
                                 std::to_string(version), document});
          }};
}

Store etcd_store(const std::string& url, const std::string& key) {
  const Endpoint endpoint =
      parse_endpoint(url, "https?", 2379, "http[s]://[USER:PASSWORD@]HOST[:PORT]");
  const std::string label = fmt::format("etcd at {}:{}", endpoint.host, endpoint.port);
  return {label, [=](std::int64_t version, const std::string& document) {
            return put_in_etcd(endpoint, label, key, version, document);
          }};
}

}  // namespace ballast::router
