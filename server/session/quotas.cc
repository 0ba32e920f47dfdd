#include "server/session/quotas.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "core/errors.h"

namespace tensord {
namespace {

std::string KeyOf(int resource) {
  return absl::StrReplaceAll(kResourceNames[resource].name, {{"-", "_"}});
}

// Adds `amount` unless that would pass `limit`. Sets `before` to what was held.
bool TryAdd(std::atomic<int64_t>& held, int64_t amount, int64_t limit, int64_t& before) {
  before = held;
  while (amount <= limit - before) {
    if (held.compare_exchange_weak(before, before + amount)) return true;
  }
  return false;
}

std::shared_ptr<MemoryQuota> MemoryQuotaOf(const Limits& limits, Resource resource) {
  return std::make_shared<MemoryQuota>(kResourceNames[static_cast<int>(resource)].name,
                                       limits.of(resource));
}

}  // namespace

// Daemon memory may reach 1.6 times its limit, with the blocks that wait for reuse. Together with
// the shares of the GPU, gRPC and the weights, that leaves a little for the daemon itself.
Limits Limits::Default(int64_t machine_memory, int64_t memory) {
  const int64_t calls = std::clamp<int64_t>(memory >> 22, 32, 2048);
  Limits limits;
  limits.of(Resource::kConnections) = {2048, 8192};
  // Linux allows a process 65,530 mappings.
  limits.of(Resource::kBuffers) = {16384, 49152};
  limits.of(Resource::kMappedBytes) = {machine_memory / 4 * 3, machine_memory};
  limits.of(Resource::kDaemonBytes) = {memory / 5, memory / 4};
  limits.of(Resource::kGpuBytes) = {memory / 6, memory / 5};
  limits.of(Resource::kBoundNodes) = {memory >> 15, memory >> 14};
  limits.of(Resource::kGrpcCalls) = {std::min<int64_t>(calls / 2, 512), calls};
  return limits;
}

Account::Lease& Account::Lease::operator=(Lease other) noexcept {
  std::swap(account_, other.account_);
  std::swap(resource_, other.resource_);
  std::swap(amount_, other.amount_);
  return *this;
}

Account::Lease::~Lease() {
  if (account_ == nullptr) return;
  account_->held_[static_cast<int>(resource_)] -= amount_;
  account_->totals_->held[static_cast<int>(resource_)] -= amount_;
}

StatusOr<Account::Lease> Account::Take(Resource resource, int64_t amount) {
  const int index = static_cast<int>(resource);
  Totals& totals = *totals_;
  const Limit limit = totals.limits[index];
  int64_t held = 0;
  const bool fits_user = TryAdd(held_[index], amount, limit.for_user, held);
  if (fits_user && TryAdd(totals.held[index], amount, limit.in_all, held)) {
    Lease lease;
    lease.account_ = shared_from_this();
    lease.resource_ = resource;
    lease.amount_ = amount;
    return lease;
  }
  if (fits_user) held_[index] -= amount;
  ++totals.refusals;
  return Error(StatusCode::kResourceExhausted,
               "the setting max-%s%s is %d; %s %d, and this asks for %d more",
               kResourceNames[index].name, fits_user ? "" : "-per-user",
               fits_user ? limit.in_all : limit.for_user,
               fits_user ? "all users hold" : "this user holds", held, amount);
}

bool Account::IsFull(Resource resource) const {
  const int index = static_cast<int>(resource);
  const Limit limit = totals_->limits[index];
  return held_[index] >= limit.for_user || totals_->held[index] >= limit.in_all;
}

Quotas::Quotas(const Limits& limits)
    : totals_(new Account::Totals{limits, MemoryQuotaOf(limits, Resource::kDaemonBytes),
                                  MemoryQuotaOf(limits, Resource::kGpuBytes)}) {}

std::shared_ptr<Account> Quotas::AccountOf(uint64_t user) {
  const MutexLock lock(mutex_);
  if (const auto found = accounts_.find(user); found != accounts_.end()) return found->second;
  std::erase_if(accounts_, [](const auto& entry) { return entry.second.use_count() == 1; });
  return accounts_[user] = std::make_shared<Account>(totals_);
}

void Quotas::AddLimits(std::map<std::string, int64_t>& limits) const {
  for (int i = 0; i < kResources; ++i) {
    limits["max_" + KeyOf(i)] = totals_->limits[i].in_all;
    limits["max_" + KeyOf(i) + "_per_user"] = totals_->limits[i].for_user;
  }
}

void Quotas::AddCounters(std::map<std::string, int64_t>& counters) const {
  for (int i = 0; i < kResources; ++i) counters[KeyOf(i)] = totals_->held[i];
  MemoryQuota& daemon = *totals_->daemon_bytes;
  MemoryQuota& gpu = *totals_->gpu_bytes;
  counters["daemon_bytes"] = daemon.held();
  counters["gpu_bytes"] = gpu.held();
  counters["waiting_for_memory"] = daemon.waiting() + gpu.waiting();
  counters["quota_refusals"] = totals_->refusals + daemon.refusals() + gpu.refusals();
}

}  // namespace tensord
