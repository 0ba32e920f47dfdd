#include "server/scheduler/memory_quota.h"

#include <algorithm>
#include <future>
#include <numeric>

#include "core/errors.h"

namespace tensord {
namespace {

constexpr std::chrono::milliseconds kGiveUpCheckPeriod{20};

}  // namespace

void MemoryQuota::Holdings::Add(const Request& request, int64_t bytes) {
  by_urgency[UrgencyOf(request.priority)] += bytes;
  if (request.paced_by_client) paced_by_client += bytes;
}

bool MemoryQuota::Holdings::HaveRoomFor(const Request& request, int64_t limit) const {
  const int urgency = UrgencyOf(request.priority);
  const bool within_limit = request.bytes <= limit - total();
  if (urgency == 0) return within_limit || request.bytes <= limit / 4 - by_urgency[0];
  const int64_t no_more_urgent =
      std::accumulate(by_urgency.begin() + urgency, by_urgency.end(), int64_t{0});
  const int64_t share = limit / 4 * (4 - urgency);
  return within_limit && (by_urgency[urgency] == 0 || request.bytes <= share - no_more_urgent);
}

Status MemoryQuota::CheckFitsAlone(int64_t bytes) {
  if (bytes <= limit_.alone()) return {};
  ++refusals_;
  const bool for_user = bytes > limit_.for_user;
  return Error(StatusCode::kResourceExhausted, "the setting max-%s%s is %d, and this asks for %d",
               name_, for_user ? "-per-user" : "", for_user ? limit_.for_user : limit_.in_all,
               bytes);
}

MemoryQuota::Holdings MemoryQuota::HeldBy(uint64_t user) const {
  const auto found = by_user_.find(user);
  return found != by_user_.end() ? found->second : Holdings();
}

bool MemoryQuota::HasRoomFor(const Request& request) {
  return all_.HaveRoomFor(request, limit_.in_all) &&
         HeldBy(request.client.user).HaveRoomFor(request, limit_.for_user);
}

// A claim that does not fit blocks those behind it, or a large one would never have its turn. It
// does not block more urgent claims, and it blocks none if the memory that it needs is held at a
// client's pace, which may take any time.
MemoryQuota::Claim* MemoryQuota::Next() {
  int kept_from = kUrgencies;
  std::unordered_map<uint64_t, int> users_kept_from;
  for (const auto& [place, claim] : line_) {
    const Request& request = claim->request_;
    const int urgency = UrgencyOf(request.priority);
    if (urgency >= kept_from) continue;
    int& user_kept_from =
        users_kept_from.try_emplace(request.client.user, kUrgencies).first->second;
    if (urgency >= user_kept_from) continue;
    const auto waits_for_client = [&](const Holdings& holdings, int64_t limit) {
      return holdings.paced_by_client > 0 && request.bytes > limit / 2 - holdings.paced_by_client;
    };
    if (const Holdings own = HeldBy(request.client.user);
        !own.HaveRoomFor(request, limit_.for_user)) {
      if (!waits_for_client(own, limit_.for_user)) user_kept_from = urgency;
    } else if (!all_.HaveRoomFor(request, limit_.in_all)) {
      if (!waits_for_client(all_, limit_.in_all)) kept_from = urgency;
    } else {
      return claim;
    }
  }
  return nullptr;
}

void MemoryQuota::Grant(Claim& claim) {
  const Request& request = claim.request_;
  all_.Add(request, request.bytes);
  by_user_[request.client.user].Add(request, request.bytes);
  claim.granted_ = true;
}

void MemoryQuota::LeaveLine(Claim& claim) {
  if (line_.erase(claim.place_) == 0) return;
  const auto count = in_line_.find({claim.request_.client.user, claim.request_.client.process});
  if (--count->second == 0) in_line_.erase(count);
}

std::shared_ptr<MemoryQuota::Claim> MemoryQuota::Ask(const Request& request,
                                                     std::function<void()> granted) {
  auto claim = std::make_shared<Claim>(shared_from_this(), request);
  const MutexLock lock(mutex_);
  if (line_.empty() && HasRoomFor(request)) return Grant(*claim), claim;
  const int64_t round = round_ + ++in_line_[{request.client.user, request.client.process}];
  claim->place_ = {request.priority == Priority::kRealtime ? 0 : round, ++arrivals_};
  line_[claim->place_] = claim.get();
  if (HasRoomFor(request) && Next() == claim.get()) {
    LeaveLine(*claim);
    Grant(*claim);
  } else {
    claim->on_granted_ = std::move(granted);
  }
  return claim;
}

std::shared_ptr<MemoryQuota::Claim> MemoryQuota::TryTake(const Request& request) {
  std::shared_ptr<Claim> claim = Ask(request, [] {});
  return claim->granted() ? claim : nullptr;
}

StatusOr<std::shared_ptr<MemoryQuota::Claim>> MemoryQuota::Take(
    const Request& request, const std::function<Status()>& give_up) {
  TD_RETURN_IF_ERROR(CheckFitsAlone(request.bytes));
  const auto promise = std::make_shared<std::promise<void>>();
  const std::future<void> granted = promise->get_future();
  std::shared_ptr<Claim> claim = Ask(request, [promise] { promise->set_value(); });
  while (!claim->granted()) {
    TD_RETURN_IF_ERROR(give_up());
    granted.wait_for(kGiveUpCheckPeriod);
  }
  return claim;
}

void MemoryQuota::Release(Claim& claim) {
  std::vector<std::function<void()>> calls;
  {
    const MutexLock lock(mutex_);
    if (const Request& request = claim.request_; claim.granted_) {
      all_.Add(request, -request.bytes);
      Holdings& own = by_user_[request.client.user];
      own.Add(request, -request.bytes);
      if (own.total() == 0) by_user_.erase(request.client.user);
    } else {
      LeaveLine(claim);
    }
    while (Claim* next = line_.empty() ? nullptr : Next()) {
      round_ = std::max(round_, next->place_.first);
      calls.push_back(std::exchange(next->on_granted_, nullptr));
      LeaveLine(*next);
      Grant(*next);
    }
  }
  for (const std::function<void()>& call : calls) call();
}

int64_t MemoryQuota::held() {
  const MutexLock lock(mutex_);
  return all_.total();
}

int64_t MemoryQuota::waiting() {
  const MutexLock lock(mutex_);
  return std::ssize(line_);
}

}  // namespace tensord
