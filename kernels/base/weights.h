// The daemon's store of constants, and of what is folded or packed from them. Equal ones are held
// once, by digest, and each is charged to a user's quota. The program cache owns the WeightStore,
// and gives a Weights handle to the compiler, the operators' planners and the backends. They use it
// from several threads at once; Constant and WeightStore are thread-safe.
#ifndef TENSORD_KERNELS_BASE_WEIGHTS_H_
#define TENSORD_KERNELS_BASE_WEIGHTS_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/files.h"
#include "core/mutex.h"
#include "core/status.h"

namespace tensord {

// How many bytes may be read past the end of a constant or a temporary. Both are also aligned to
// this.
inline constexpr int64_t kSlackBytes = 64;

// Zeroed memory with kSlackBytes to spare. A large block goes back to the system as soon as it is
// destroyed.
class WeightBytes {
 public:
  static StatusOr<WeightBytes> Allocate(int64_t size);

  std::byte* data() const { return small_.empty() ? large_.data() : small_[0].bytes; }
  int64_t size() const { return size_; }
  // The pages of a large block, slack included. Empty for a small one, which is on the heap.
  const Mapping& pages() const { return large_; }

 private:
  struct alignas(kSlackBytes) Line {
    mutable std::byte bytes[kSlackBytes];
  };

  int64_t size_ = 0;
  std::vector<Line> small_;
  Mapping large_;
};

// Bytes that never change, out of every client's reach.
class Constant {
 public:
  Constant(WeightBytes bytes, std::string digest, std::shared_ptr<void> lease = {})
      : lease_(std::move(lease)), bytes_(std::move(bytes)), digest_(std::move(digest)) {}

  const std::byte* data() const { return bytes_.data(); }
  int64_t size() const { return bytes_.size(); }
  // Constants with the same digest have the same bytes.
  const std::string& digest() const { return digest_; }
  // The handle that Weights::Budget returned for these bytes, or null.
  void* lease() const { return lease_.get(); }

  // While the result is held, PageOut leaves the bytes where they are.
  std::shared_ptr<void> Pin() const;
  bool pinned() const { return pins_.use_count() > 1; }
  // Moves the bytes to an unlinked file in `directory`, mapped at the same address, so that they
  // take no memory until they are read. Returns false if the constant is pinned. It must be one of
  // WeightStore::Sources, since only those are sure to have pages of their own.
  StatusOr<bool> PageOut(const std::filesystem::path& directory) const;
  bool is_in_file() const;

 private:
  std::shared_ptr<void> lease_;
  WeightBytes bytes_;
  std::string digest_;
  const std::shared_ptr<int> pins_ = std::make_shared<int>();  // Its other owners are the pins.
  mutable Mutex mutex_;
  mutable bool is_in_file_ ABSL_GUARDED_BY(mutex_) = false;
};

using ConstantPtr = std::shared_ptr<const Constant>;

// A map of weak references: it finds an object by its key for as long as someone else holds the
// object. Thread-safe.
class WeightStore {
 public:
  using Held = std::shared_ptr<const void>;

  // Callers with the same key wait for one call of `make`.
  StatusOr<Held> FindOrMake(const std::string& key, const std::function<StatusOr<Held>()>& make);

  // Sources are the large constants that nodes take as inputs, and so the candidates for paging
  // out. They are listed oldest first. A plan that reads one pins it.
  void AddSource(const ConstantPtr& constant);
  std::vector<ConstantPtr> Sources();

 private:
  struct Slot {
    Mutex mutex;
    std::weak_ptr<const void> held;
  };

  Mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Slot>> slots_ ABSL_GUARDED_BY(mutex_);
  size_t sweep_at_ ABSL_GUARDED_BY(mutex_) = 64;
  std::vector<std::weak_ptr<const Constant>> sources_ ABSL_GUARDED_BY(mutex_);
};

// One user's access to a store. By default nothing is shared, and there is no limit.
class Weights {
 public:
  enum class Need : uint8_t {
    kRequired,     // Other weights may have to make room.
    kSpeculative,  // No call waits for it, so it takes only room that is spare.
    kOptional,     // The planner has a way that is nearly as good and needs less.
  };
  // Takes bytes from a quota, and returns a lease. They go back when the lease is destroyed.
  using Budget = std::function<StatusOr<std::shared_ptr<void>>(int64_t bytes, Need need)>;

  Weights() = default;
  Weights(WeightStore* store, Budget budget) : store_(store), budget_(std::move(budget)) {}

  Weights With(Need need) const;

  // What `key` names, or else the result of `make`, which takes about `bytes` of memory. The key
  // must say all that the result depends on: its kind, and each constant's digest and placement.
  // This fails when the quota is spent; a planner should then treat its weights as plain inputs.
  template <typename T>
  StatusOr<std::shared_ptr<const T>> Share(
      const std::string& key, int64_t bytes,
      const std::function<StatusOr<std::shared_ptr<const T>>()>& make) const {
    StatusOr<WeightStore::Held> held = ShareAny(key, bytes, [&]() -> StatusOr<WeightStore::Held> {
      StatusOr<std::shared_ptr<const T>> made = make();
      if (!made.ok()) return made.status();
      return WeightStore::Held(*std::move(made));
    });
    if (!held.ok()) return held.status();
    return std::static_pointer_cast<const T>(*std::move(held));
  }

  // The same, for `size` bytes that `fill` writes over zeros.
  StatusOr<ConstantPtr> Derive(const std::string& key, int64_t size,
                               const std::function<void(std::byte*)>& fill) const;

  // As Derive, for a folded constant that nodes will take as an input. It becomes one of the
  // store's sources.
  StatusOr<ConstantPtr> Fold(const std::string& key, int64_t size,
                             const std::function<void(std::byte*)>& fill) const;

  // A constant that is known by its content, which `fill` writes. Only a new one is paid for, so
  // the caller must bound `size`.
  StatusOr<ConstantPtr> Load(int64_t size,
                             const std::function<Status(std::span<std::byte>)>& fill) const;

 private:
  StatusOr<std::shared_ptr<void>> Take(int64_t bytes) const;
  StatusOr<ConstantPtr> Make(const std::string& key, int64_t size,
                             const std::function<void(std::byte*)>& fill, bool is_source) const;
  StatusOr<WeightStore::Held> ShareAny(
      const std::string& key, int64_t bytes,
      const std::function<StatusOr<WeightStore::Held>()>& make) const;

  WeightStore* store_ = nullptr;
  Budget budget_;
  Need need_ = Need::kRequired;
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_WEIGHTS_H_
