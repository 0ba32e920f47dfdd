#include "kernels/base/weights.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "core/errors.h"
#include "core/text.h"
#include "kernels/base/digest.h"
#include "kernels/base/preemption.h"

namespace tensord {
namespace {

using Held = WeightStore::Held;

constexpr int64_t kMappedFrom = int64_t{32} << 10;
// The bookkeeping for one weight, which is charged too, so that a quota also bounds empty ones.
constexpr int64_t kOverheadBytes = 512;

Held WithLease(Held held, std::shared_ptr<void> lease) {
  const auto both =
      std::make_shared<std::pair<std::shared_ptr<void>, Held>>(std::move(lease), std::move(held));
  return {both, both->second.get()};
}

StatusOr<UniqueFd> WriteNamelessFile(const std::filesystem::path& directory, const Mapping& pages) {
  std::string path = directory / ".weights-XXXXXX";
  UniqueFd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file.valid()) return SystemError("cannot create a file");
  unlink(path.c_str());
  for (int64_t at = 0; at < pages.size();) {
    PreemptionPoint();
    const ssize_t written = TEMP_FAILURE_RETRY(
        write(file.get(), pages.data() + at, std::min(pages.size() - at, kBytesBetweenPoints)));
    if (written < 0) return SystemError("cannot write");
    at += written;
  }
  return file;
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

std::shared_ptr<void> Constant::Pin() const {
  const MutexLock lock(mutex_);
  return pins_;
}

bool Constant::is_in_file() const {
  const MutexLock lock(mutex_);
  return is_in_file_;
}

StatusOr<bool> Constant::PageOut(const std::filesystem::path& directory) const {
  TD_DCHECK(size() >= kMappedFrom);
  const Mapping& pages = bytes_.pages();
  if (pinned()) return false;
  if (is_in_file()) return madvise(pages.data(), pages.size(), MADV_DONTNEED), true;
  const StatusOr<UniqueFd> file = WriteNamelessFile(directory, pages);
  if (!file.ok()) return file.status().In(Quoted(directory.native()));
  // A failed MAP_FIXED may have unmapped the old pages, so the file is mapped elsewhere first.
  void* mapped = mmap(nullptr, pages.size(), PROT_READ, MAP_SHARED, file->get(), 0);
  if (mapped == MAP_FAILED) return SystemError("cannot map").In(Quoted(directory.native()));
  const MutexLock lock(mutex_);
  // Linux exchanges the pages in one step, so a thread that is reading them sees no gap.
  const bool moved = !pinned() && !is_in_file_ &&
                     mremap(mapped, pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                            pages.data()) != MAP_FAILED;
  if (!moved) munmap(mapped, pages.size());
  is_in_file_ = is_in_file_ || moved;
  return moved;
}

void WeightStore::AddSource(const ConstantPtr& constant) {
  if (constant->size() < kMappedFrom) return;
  const MutexLock lock(mutex_);
  if (sources_.size() == sources_.capacity())
    std::erase_if(sources_, [](const auto& source) { return source.expired(); });
  sources_.push_back(constant);
}

std::vector<ConstantPtr> WeightStore::Sources() {
  std::vector<ConstantPtr> live;
  const MutexLock lock(mutex_);
  for (const std::weak_ptr<const Constant>& source : sources_) {
    if (ConstantPtr constant = source.lock()) live.push_back(std::move(constant));
  }
  return live;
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

Weights Weights::With(Need need) const {
  Weights changed = *this;
  changed.need_ = need;
  return changed;
}

StatusOr<std::shared_ptr<void>> Weights::Take(int64_t bytes) const {
  constexpr int64_t kMost = int64_t{1} << 60;
  return budget_ ? budget_(std::min(bytes, kMost) + kOverheadBytes, need_)
                 : std::shared_ptr<void>();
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

StatusOr<ConstantPtr> Weights::Make(const std::string& key, int64_t size,
                                    const std::function<void(std::byte*)>& fill,
                                    bool is_source) const {
  const std::string digest = Digest({"derived", key});
  const auto make = [&]() -> StatusOr<Held> {
    TD_ASSIGN_OR_RETURN(std::shared_ptr<void> lease, Take(size));
    TD_ASSIGN_OR_RETURN(WeightBytes bytes, WeightBytes::Allocate(size));
    fill(bytes.data());
    const auto made = std::make_shared<const Constant>(std::move(bytes), digest, std::move(lease));
    if (is_source && store_ != nullptr) store_->AddSource(made);
    return Held(made);
  };
  TD_ASSIGN_OR_RETURN(Held held, store_ != nullptr ? store_->FindOrMake(digest, make) : make());
  return std::static_pointer_cast<const Constant>(std::move(held));
}

StatusOr<ConstantPtr> Weights::Derive(const std::string& key, int64_t size,
                                      const std::function<void(std::byte*)>& fill) const {
  return Make(key, size, fill, false);
}

StatusOr<ConstantPtr> Weights::Fold(const std::string& key, int64_t size,
                                    const std::function<void(std::byte*)>& fill) const {
  return Make(key, size, fill, true);
}

StatusOr<ConstantPtr> Weights::Load(int64_t size,
                                    const std::function<Status(std::span<std::byte>)>& fill) const {
  TD_ASSIGN_OR_RETURN(WeightBytes bytes, WeightBytes::Allocate(size));
  TD_RETURN_IF_ERROR(fill({bytes.data(), static_cast<size_t>(size)}));
  const std::string digest =
      Digest({"loaded", {reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(size)}});
  const auto keep = [&]() -> StatusOr<Held> {
    TD_ASSIGN_OR_RETURN(std::shared_ptr<void> lease, Take(size));
    const auto kept = std::make_shared<const Constant>(std::move(bytes), digest, std::move(lease));
    if (store_ != nullptr) store_->AddSource(kept);
    return Held(kept);
  };
  TD_ASSIGN_OR_RETURN(Held held, store_ != nullptr ? store_->FindOrMake(digest, keep) : keep());
  return std::static_pointer_cast<const Constant>(std::move(held));
}

}  // namespace tensord
