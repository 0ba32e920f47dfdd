// The limits on what clients may hold, such as connections, buffers and memory, for each user and
// in all. Quotas, which Engine owns, gives each user an Account. Sessions and transports take
// Leases from it on their own threads. Weights have a separate quota, in server/program.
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
#include "server/scheduler/memory_quota.h"

namespace tensord {

// Remote callers with no credentials share this user's quota, as do all TCP connections.
inline constexpr uint64_t kAnonymousUser = uint64_t{1} << 32;

enum class Resource : uint8_t {
  kConnections,
  kBuffers,
  kMappedBytes,
  kDaemonBytes,
  kGpuBytes,
  kBoundNodes,
  kGrpcCalls,
};
inline constexpr int kResources = 7;

struct ResourceName {
  const char* name;  // Its settings are max-NAME and max-NAME-per-user.
  const char* help;
};
inline constexpr std::array<ResourceName, kResources> kResourceNames = {{
    {"connections", "Connections. A local client has two."},
    {"buffers", "Shared buffers."},
    {"mapped-bytes", "Clients' shared memory."},
    {"daemon-bytes", "Inline tensors and temporaries of the runs in progress. Others wait."},
    {"gpu-bytes", "Staging and temporaries of the runs on the OpenCL device."},
    {"bound-nodes", "Nodes of the plans that rings keep."},
    {"grpc-calls", "Runs in progress by gRPC, each of which holds a thread."},
}};

struct Limits : std::array<Limit, kResources> {
  // `memory` is what the daemon itself may use of `machine_memory`.
  static Limits Default(int64_t machine_memory, int64_t memory);

  Limit& of(Resource resource) { return (*this)[static_cast<int>(resource)]; }
  const Limit& of(Resource resource) const { return (*this)[static_cast<int>(resource)]; }
};

// What one user holds. Thread-safe.
class Account : public std::enable_shared_from_this<Account> {
 public:
  using Amounts = std::array<std::atomic<int64_t>, kResources>;
  struct Totals {
    const Limits limits;
    const std::shared_ptr<MemoryQuota> daemon_bytes;
    const std::shared_ptr<MemoryQuota> gpu_bytes;
    Amounts held = {};
    std::atomic<int64_t> refusals = 0;
  };

  // Gives its amount back when destroyed.
  class Lease {
   public:
    Lease() = default;
    Lease(Lease&&) noexcept = default;
    Lease& operator=(Lease other) noexcept;
    ~Lease();

   private:
    friend class Account;
    std::shared_ptr<Account> account_;
    Resource resource_ = {};
    int64_t amount_ = 0;
  };

  explicit Account(std::shared_ptr<Totals> totals) : totals_(std::move(totals)) {}

  // Never waits: ResourceExhausted, naming the setting, if a limit would be passed. Runs get their
  // memory from daemon_bytes() and gpu_bytes() instead, where they can wait. Here kDaemonBytes
  // counts only the request messages of the calls that are waiting there.
  StatusOr<Lease> Take(Resource resource, int64_t amount);
  // Whether taking one more would be refused.
  bool IsFull(Resource resource) const;
  const std::shared_ptr<MemoryQuota>& daemon_bytes() const { return totals_->daemon_bytes; }
  const std::shared_ptr<MemoryQuota>& gpu_bytes() const { return totals_->gpu_bytes; }

 private:
  const std::shared_ptr<Totals> totals_;
  Amounts held_ = {};
};

// All users' accounts. Thread-safe.
class Quotas {
 public:
  explicit Quotas(const Limits& limits);

  std::shared_ptr<Account> AccountOf(uint64_t user);
  const Limits& limits() const { return totals_->limits; }
  void AddLimits(std::map<std::string, int64_t>& limits) const;
  // What all users hold together.
  void AddCounters(std::map<std::string, int64_t>& counters) const;

 private:
  const std::shared_ptr<Account::Totals> totals_;
  Mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Account>> accounts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_QUOTAS_H_
