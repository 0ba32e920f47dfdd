#include "kernels/weights.h"

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/digest.h"

namespace tensord {
namespace {

using Held = WeightStore::Held;

constexpr int64_t kMappedFrom = int64_t{32} << 10;
// What the records of one weight take, so that a quota also bounds empty ones.
constexpr int64_t kOverheadBytes = 512;

Held WithLease(Held held, std::shared_ptr<void> lease) {
  const auto both =
      std::make_shared<std::pair<std::shared_ptr<void>, Held>>(std::move(lease), std::move(held));
  return {both, both->second.get()};
}

}  // namespace

StatusOr<WeightBytes> WeightBytes::Allocate(int64_t size) {
  WeightBytes bytes;
  bytes.size_ = size;
  if (size < kMappedFrom) {
    bytes.small_.resize(CeilDiv(size, kSlackBytes) + 1);
  } else {
    TD_ASSIGN_OR_RETURN(bytes.large_, Mapping::Anonymous(size + kSlackBytes));
  }
  return bytes;
}

StatusOr<Held> WeightStore::FindOrMake(const std::string& key,
                                       const std::function<StatusOr<Held>()>& make) {
  std::shared_ptr<Slot> slot;
  {
    const MutexLock lock(mutex_);
    if (slots_.size() >= sweep_at_) {
      std::erase_if(slots_, [](const auto& entry) {
        if (entry.second.use_count() > 1) return false;
        const MutexLock unused(entry.second->mutex);
        return entry.second->held.expired();
      });
      sweep_at_ = 2 * slots_.size() + 64;
    }
    std::shared_ptr<Slot>& found = slots_[key];
    if (found == nullptr) found = std::make_shared<Slot>();
    slot = found;
  }
  const MutexLock lock(slot->mutex);
  if (Held held = slot->held.lock()) return held;
  TD_ASSIGN_OR_RETURN(Held made, make());
  slot->held = made;
  return made;
}

StatusOr<std::shared_ptr<void>> Weights::Take(int64_t bytes) const {
  constexpr int64_t kMost = int64_t{1} << 60;
  return budget_ ? budget_(std::min(bytes, kMost) + kOverheadBytes) : std::shared_ptr<void>();
}

StatusOr<Held> Weights::ShareAny(const std::string& key, int64_t bytes,
                                 const std::function<StatusOr<Held>()>& make) const {
  const auto pay_and_make = [&]() -> StatusOr<Held> {
    TD_ASSIGN_OR_RETURN(std::shared_ptr<void> lease, Take(bytes));
    TD_ASSIGN_OR_RETURN(Held made, make());
    return WithLease(std::move(made), std::move(lease));
  };
  return store_ != nullptr ? store_->FindOrMake(Digest({"made", key}), pay_and_make)
                           : pay_and_make();
}

StatusOr<ConstantPtr> Weights::Derive(const std::string& key, int64_t size,
                                      const std::function<void(std::byte*)>& fill) const {
  const std::string digest = Digest({"derived", key});
  return Share<Constant>(digest, size, [&]() -> StatusOr<ConstantPtr> {
    TD_ASSIGN_OR_RETURN(WeightBytes bytes, WeightBytes::Allocate(size));
    fill(bytes.data());
    return std::make_shared<const Constant>(std::move(bytes), digest);
  });
}

StatusOr<ConstantPtr> Weights::Load(int64_t size,
                                    const std::function<Status(std::span<std::byte>)>& fill) const {
  TD_ASSIGN_OR_RETURN(WeightBytes bytes, WeightBytes::Allocate(size));
  TD_RETURN_IF_ERROR(fill({bytes.data(), static_cast<size_t>(size)}));
  const std::string digest =
      Digest({"loaded", {reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(size)}});
  const auto keep = [&]() -> StatusOr<Held> {
    TD_ASSIGN_OR_RETURN(std::shared_ptr<void> lease, Take(size));
    return Held(std::make_shared<const Constant>(std::move(bytes), digest, std::move(lease)));
  };
  TD_ASSIGN_OR_RETURN(Held held, store_ != nullptr ? store_->FindOrMake(digest, keep) : keep());
  return std::static_pointer_cast<const Constant>(std::move(held));
}

}  // namespace tensord
