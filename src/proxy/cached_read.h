#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proxy/client.h"

// A session's use of the cache of hot keys' reads.
namespace ballast::proxy {

// One read that needs no guard.
class CachedRead {
 public:
  CachedRead(Client& client, const router::View& view, const Request& request,
             const Placement& placement);
  // If this read was to fill an entry and did not, those that wait for it go on by themselves.
  ~CachedRead();
  CachedRead(const CachedRead&) = delete;
  CachedRead& operator=(const CachedRead&) = delete;

  // Puts the answer in the client's replies, if it is known or already being fetched.
  Task<bool> serve();
  // Offers the client's replies, which are the whole answer.
  void keep();

 private:
  Client& client_;
  ReadCache::Lookup lookup_;
};

// The keys that a transaction writes. Their cached reads are dropped before the client hears that
// a statement or the transaction has ended.
class PendingWrites {
 public:
  explicit PendingWrites(Worker& worker) : worker_(worker) {}
  ~PendingWrites() { publish(true); }
  PendingWrites(const PendingWrites&) = delete;
  PendingWrites& operator=(const PendingWrites&) = delete;

  void expect(const Placement& placement);
  void publish(bool ended);

 private:
  Worker& worker_;
  std::vector<std::string> keys_;
  bool unknown_keys_ = false;
};

}  // namespace ballast::proxy
