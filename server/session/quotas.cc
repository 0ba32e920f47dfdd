#include "server/session/quotas.h"

#include <unistd.h>

#include "core/errors.h"
#include "core/files.h"

namespace tensord {
namespace {

constexpr std::array<const char*, kResources> kNames = {
    "sessions", "buffers", "mapped_bytes", "daemon_bytes", "bound_nodes", "grpc_calls"};

}  // namespace

Amounts DefaultLimits() {
  const int64_t memory = sysconf(_SC_PHYS_PAGES) * PageSize();
  return {1024, 16384, memory, memory / 4, 262144, 512};
}

Account::Lease& Account::Lease::operator=(Lease other) noexcept {
  std::swap(account_, other.account_);
  std::swap(resource_, other.resource_);
  std::swap(amount_, other.amount_);
  return *this;
}

Account::Lease::~Lease() {
  if (account_ != nullptr) account_->held_[static_cast<int>(resource_)] -= amount_;
}

Status Account::Lease::Grow(int64_t amount) {
  const int index = static_cast<int>(resource_);
  const int64_t limit = account_->limits_[index];
  int64_t held = account_->held_[index];
  do {
    if (amount > limit - held) {
      return Error(StatusCode::kResourceExhausted,
                   "the limit %s is %d for each user; this one holds %d and asks for %d more",
                   kNames[index], limit, held, amount);
    }
  } while (!account_->held_[index].compare_exchange_weak(held, held + amount));
  amount_ += amount;
  return {};
}

StatusOr<Account::Lease> Account::Take(Resource resource, int64_t amount) {
  Lease lease;
  lease.account_ = shared_from_this();
  lease.resource_ = resource;
  TD_RETURN_IF_ERROR(lease.Grow(amount));
  return lease;
}

std::shared_ptr<Account> Quotas::AccountOf(uint64_t user) {
  const MutexLock lock(mutex_);
  if (const auto found = accounts_.find(user); found != accounts_.end()) return found->second;
  std::erase_if(accounts_, [](const auto& entry) { return entry.second.use_count() == 1; });
  return accounts_[user] = std::make_shared<Account>(limits_);
}

void Quotas::AddLimits(std::map<std::string, int64_t>& limits) const {
  for (int i = 0; i < kResources; ++i) limits[kNames[i]] = limits_[i];
}

void Quotas::AddCounters(std::map<std::string, int64_t>& counters) {
  const MutexLock lock(mutex_);
  for (int i = 0; i < kResources; ++i) {
    int64_t& total = counters[kNames[i]];
    for (const auto& [user, account] : accounts_) total += account->held_[i];
  }
}

}  // namespace tensord
