// LruCache is a map that drops the least recently used entries to keep their total weight within a
// capacity. The newest entry always stays. The daemon keeps programs, plans and timings in it, and
// the client library uses it too. It is not thread-safe, and even Find changes it.
#ifndef TENSORD_CORE_LRU_CACHE_H_
#define TENSORD_CORE_LRU_CACHE_H_

#include <cstdint>
#include <list>
#include <unordered_map>
#include <utility>

namespace tensord {

template <typename Key, typename Value>
class LruCache {
 public:
  struct Entry {
    Key key;
    Value value;
    int64_t weight;
  };

  explicit LruCache(int64_t capacity) : capacity_(capacity) {}

  // Counts as a use. The pointer lasts until the entry is dropped.
  Value* Find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return &found->second->value;
  }

  // Returns the value that `key` has afterwards: an existing one is kept.
  Value& Insert(const Key& key, Value value, int64_t weight = 1) {
    if (Value* existing = Find(key)) return *existing;
    index_[key] = entries_.insert(entries_.end(), {key, std::move(value), weight});
    weight_ += weight;
    while (weight_ > capacity_ && entries_.size() > 1) DropOldest();
    return entries_.back().value;
  }

  // Returns false if the cache is empty.
  bool DropOldest() {
    if (entries_.empty()) return false;
    weight_ -= entries_.front().weight;
    index_.erase(entries_.front().key);
    entries_.pop_front();
    return true;
  }

  // Drops up to `most` entries for which doomed(entry) is true, oldest first. Returns how many.
  template <typename Doomed>
  int64_t DropIf(Doomed doomed, int64_t most = INT64_MAX) {
    int64_t dropped = 0;
    for (auto at = entries_.begin(); at != entries_.end() && dropped < most;) {
      const auto entry = at++;
      if (!doomed(std::as_const(*entry))) continue;
      weight_ -= entry->weight;
      index_.erase(entry->key);
      entries_.erase(entry);
      ++dropped;
    }
    return dropped;
  }

  int64_t weight() const { return weight_; }
  // Oldest first.
  const std::list<Entry>& entries() const { return entries_; }

 private:
  const int64_t capacity_;
  int64_t weight_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<Key, typename std::list<Entry>::iterator> index_;
};

}  // namespace tensord

#endif  // TENSORD_CORE_LRU_CACHE_H_
