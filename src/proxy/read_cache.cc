#include "proxy/read_cache.h"

#include <algorithm>

namespace ballast::proxy {

bool ReadCache::is_hot(std::string_view key, Clock::time_point now) {
  if (now >= reads_fade_at_) {
    reads_.resize(WriteClock::slots);
    const bool long_ago = now >= reads_fade_at_ + std::chrono::seconds(5);
    for (Reads& reads : reads_) reads.count = long_ago ? 0 : reads.count / 2;
    reads_fade_at_ = now + std::chrono::seconds(1);
  }
  // Keys that share a slot wear each other's count down, so only one that dominates it stays.
  const std::size_t hash = std::hash<std::string_view>()(key);
  Reads& reads = reads_[hash % reads_.size()];
  if (reads.count == 0) reads.key_hash = hash;
  if (reads.key_hash != hash) {
    --reads.count;
    return false;
  }
  return ++reads.count > hot_reads_per_second;
}

ReadCache::Lookup ReadCache::find(const std::string& question, std::string_view key,
                                  std::int64_t version, Clock::time_point now) {
  // Hot entries come back within moments, so emptying it all is as good as choosing.
  if (bytes_ > most_bytes) {
    entries_.clear();
    bytes_ = 0;
  }
  const std::uint64_t writes = writes_.of(key);
  std::shared_ptr<Entry>& entry = entries_[question];
  if (entry && entry->writes == writes && entry->version == version &&
      now - entry->asked_at < lifetime_) {
    return {entry};
  }
  bytes_ += entry ? 0 : question.size() + sizeof(Entry);
  bytes_ -= entry ? std::min(bytes_, entry->replies.size()) : 0;
  entry = std::make_shared<Entry>(Entry{.asked_at = now, .writes = writes, .version = version});
  return {entry, true};
}

void ReadCache::fill(Entry& entry, std::string replies) {
  bytes_ += replies.size();
  entry.replies = std::move(replies);
  entry.state = Entry::State::ready;
}

}  // namespace ballast::proxy
