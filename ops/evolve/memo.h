// Remembers what is slow to make, for all threads.
#pragma once

#include <map>
#include <memory>
#include <mutex>

namespace cudacourse::ops {

template <class Key, class Value>
class Memo {
 public:
  // It forgets everything when it holds that many.
  explicit Memo(size_t most) : most_(most) {}

  // `make` runs without the lock, so two threads may both call it. The first to finish wins.
  template <class Like, class Make>
  std::shared_ptr<const Value> find(const Like& key, const Make& make) {
    std::unique_lock lock(mutex_);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    lock.unlock();
    auto made = std::make_shared<const Value>(make());
    lock.lock();
    if (known_.size() >= most_) known_.clear();
    return known_.emplace(key, std::move(made)).first->second;
  }

 private:
  size_t most_;
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const Value>, std::less<>> known_;
};

}  // namespace cudacourse::ops
