#include "server/scheduler/fair_queue.h"

#include <algorithm>

#include "core/dcheck.h"

namespace tensord {
namespace {

// How much device time a priority, user or process that has been idle may claim back. That lets
// urgent work in at once, and covers the gaps between the calls of a client with one in flight.
constexpr double kCreditNanoseconds = 2e6;

// How far the search for followers looks, for each place in the batch.
constexpr size_t kSearch = 4;

bool IsWaiting(const ShareNode& node) { return node.first != nullptr || !node.waiting.empty(); }

void Enter(ShareNode& node) {
  if (node.spare.empty()) {
    node.parent->waiting.insert(&node);
  } else {
    node.parent->waiting.insert(std::move(node.spare));
  }
}

}  // namespace

FairQueue::FairQueue() {
  double cost = 1;
  for (ShareNode& urgency : urgencies_) {
    urgency.parent = &root_;
    urgency.cost = cost;
    cost *= 20;
  }
}

ShareNode& FairQueue::Child(ShareNode& parent, uint64_t id) {
  if (const auto found = parent.children.find(id); found != parent.children.end())
    return *found->second;
  if (parent.children.size() >= parent.sweep_at) {
    std::erase_if(parent.children, [](const auto& child) { return child.second->members == 0; });
    parent.sweep_at = 2 * parent.children.size() + 1024;
  }
  ShareNode& child = *(parent.children[id] = std::make_unique<ShareNode>());
  child.parent = &parent;
  child.virtual_time = parent.floor;  // So that a client gains no credit by changing its id.
  return child;
}

void FairQueue::Join(Task& task) {
  ShareNode& user = Child(urgencies_[UrgencyOf(task.priority)], task.client.user);
  task.books.share = &Child(user, task.client.process);
  ++user.members;
  ++task.books.share->members;
}

void FairQueue::Leave(Task& task) {
  --task.books.share->members;
  --task.books.share->parent->members;
  task.books.share = nullptr;
}

void FairQueue::Push(Task& task, bool front) {
  TD_DCHECK(task.books.share != nullptr);
  ShareNode& process = *task.books.share;
  for (ShareNode* node = &process; node->parent != nullptr; node = node->parent) {
    if (node == &process ? IsWaiting(process) : node->waiting.size() > 1) break;
    node->virtual_time = std::max(node->virtual_time, node->parent->floor - kCreditNanoseconds);
    node->turn = ++turns_;
    Enter(*node);
  }
  task.books.previous = front ? nullptr : process.last;
  task.books.next = front ? process.first : nullptr;
  (task.books.previous != nullptr ? task.books.previous->books.next : process.first) = &task;
  (task.books.next != nullptr ? task.books.next->books.previous : process.last) = &task;
}

void FairQueue::Remove(Task& task) {
  ShareNode& process = *task.books.share;
  (task.books.previous != nullptr ? task.books.previous->books.next : process.first) =
      task.books.next;
  (task.books.next != nullptr ? task.books.next->books.previous : process.last) =
      task.books.previous;
  for (ShareNode* node = &process; node->parent != nullptr && !IsWaiting(*node);
       node = node->parent) {
    node->spare = node->parent->waiting.extract(node);
  }
}

void FairQueue::LetShortTasksPass(const Task& task, Duration budget) {
  constexpr int kLooks = 64;
  cursors_.clear();
  Task* other = task.books.share->first;
  for (int look = 0; other != nullptr && look < kLooks; ++look, other = other->books.next) {
    if (other->books.started || other->books.expected > budget) continue;
    budget -= other->books.expected;
    cursors_.push_back(other);
  }
  std::ranges::reverse(cursors_);
  for (Task* passing : cursors_) {
    Remove(*passing);
    Push(*passing, true);
  }
}

void FairQueue::Charge(const Task& task, Duration spent) {
  for (ShareNode* node = task.books.share; node->parent != nullptr; node = node->parent) {
    const bool waiting = IsWaiting(*node);
    if (waiting) node->spare = node->parent->waiting.extract(node);
    node->virtual_time += static_cast<double>(spent.count()) * node->cost;
    if (waiting) Enter(*node);
  }
}

Task* FairQueue::Descend(ShareNode* node) {
  while (!node->waiting.empty()) {
    ShareNode* next = *node->waiting.begin();
    node->floor = std::max(node->floor, next->virtual_time);
    node = next;
  }
  return node->first;
}

Task* FairQueue::Next() { return Descend(&root_); }

Task* FairQueue::Next(int urgency) { return Descend(&urgencies_[urgency]); }

void FairQueue::FindFollowers(const Task& leader, size_t most, Duration lead,
                              const std::function<bool(const Task&)>& suits,
                              std::vector<Task*>& followers) {
  const ShareNode& urgency = urgencies_[UrgencyOf(leader.priority)];
  const auto allowed = static_cast<double>(lead.count());
  cursors_.clear();
  for (const ShareNode* user : urgency.waiting) {
    if (user->virtual_time - urgency.floor > allowed || cursors_.size() >= kSearch * most) break;
    const double floor = std::max(user->floor, (*user->waiting.begin())->virtual_time);
    for (const ShareNode* process : user->waiting) {
      if (process->virtual_time - floor > allowed || cursors_.size() >= kSearch * most) break;
      cursors_.push_back(process->first);
    }
  }
  for (size_t looks = 2 * kSearch * most; looks > 0 && !cursors_.empty();
       std::erase(cursors_, nullptr)) {
    for (Task*& cursor : cursors_) {
      if (followers.size() == most || looks == 0) return;
      --looks;
      if (cursor != &leader && !cursor->books.started && suits(*cursor))
        followers.push_back(cursor);
      cursor = cursor->books.next;
    }
  }
}

}  // namespace tensord
