#ifndef TENSORD_SERVER_SESSION_QUOTAS_H_
#define TENSORD_SERVER_SESSION_QUOTAS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "core/mutex.h"
#include "core/status.h"

namespace tensord {

// Callers with no session share this user's quota.
inline constexpr uint64_t kAnonymousUser = uint64_t{1} << 32;

enum class Resource : uint8_t {
  kSessions,
  kBuffers,
  kMappedBytes,
  kDaemonBytes,  // Inline tensors and temporaries of the runs in flight.
  kBoundNodes,   // The plans that rings keep.
  kGrpcCalls,    // Runs by gRPC, each of which holds a thread.
};
inline constexpr int kResources = 6;
using Amounts = std::array<int64_t, kResources>;

// Limits for one user, from the machine's memory.
Amounts DefaultLimits();

// What one user holds. Thread-safe.
class Account : public std::enable_shared_from_this<Account> {
 public:
  // Gives its amount back when destroyed.
  class Lease {
   public:
    Lease() = default;
    Lease(Lease&&) noexcept = default;
    Lease& operator=(Lease other) noexcept;
    ~Lease();

    // Takes more.
    Status Grow(int64_t amount);

   private:
    friend class Account;
    std::shared_ptr<Account> account_;
    Resource resource_ = {};
    int64_t amount_ = 0;
  };

  explicit Account(const Amounts& limits) : limits_(limits) {}

  // ResourceExhausted, naming the limit, if it would be passed.
  StatusOr<Lease> Take(Resource resource, int64_t amount);

 private:
  friend class Quotas;
  const Amounts limits_;
  std::array<std::atomic<int64_t>, kResources> held_ = {};
};

// Thread-safe.
class Quotas {
 public:
  explicit Quotas(const Amounts& limits) : limits_(limits) {}

  std::shared_ptr<Account> AccountOf(uint64_t user);
  int64_t limit(Resource resource) const { return limits_[static_cast<int>(resource)]; }
  void AddLimits(std::map<std::string, int64_t>& limits) const;
  // What all users hold together.
  void AddCounters(std::map<std::string, int64_t>& counters);

 private:
  const Amounts limits_;
  Mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Account>> accounts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_QUOTAS_H_
