// The queue of tasks that wait for one device: weighted fair queuing over a tree of priorities,
// users and processes. Priorities share the device 400 : 20 : 1, so urgent work goes first and none
// starves. Users, and then their processes, share equally. A process's tasks go in order, except
// for LetShortTasksPass. Every operation takes logarithmic time.
//
// Policy has one for each device. Not thread-safe: the scheduler's mutex guards it.
#ifndef TENSORD_SERVER_SCHEDULER_FAIR_QUEUE_H_
#define TENSORD_SERVER_SCHEDULER_FAIR_QUEUE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "server/scheduler/task.h"

namespace tensord {

// A node of the tree: a priority, a user or a process. Each has a virtual time: the device time
// that it has had, divided by its weight. The sibling with the least goes next.
struct ShareNode {
  struct Earlier {
    bool operator()(const ShareNode* a, const ShareNode* b) const {
      return a->virtual_time != b->virtual_time ? a->virtual_time < b->virtual_time
                                                : a->turn < b->turn;
    }
  };
  using Waiting = std::set<ShareNode*, Earlier>;

  ShareNode* parent = nullptr;
  double cost = 1;  // The inverse of its weight.
  double virtual_time = 0;
  uint64_t turn = 0;  // Breaks ties in order of arrival.
  int members = 0;    // Tasks below it, queued or not.
  // Its std::set node while it is out of the parent's `waiting`, kept to save an allocation.
  Waiting::node_type spare;

  std::unordered_map<uint64_t, std::unique_ptr<ShareNode>> children;
  // When there are this many children, those with no members are erased.
  size_t sweep_at = 0;
  Waiting waiting;  // The children that have queued tasks.
  // The highest virtual time at which a child was chosen. New children start here.
  double floor = 0;

  Task* first = nullptr;  // A process's queued tasks.
  Task* last = nullptr;
};

class FairQueue {
 public:
  FairQueue();

  // A task is a member from Join to Leave, and is queued from Push to Remove.
  void Join(Task& task);
  static void Leave(Task& task);
  void Push(Task& task, bool front);
  static void Remove(Task& task);
  // Moves short tasks of `task`'s process to the front of its line, `budget` of work at most.
  void LetShortTasksPass(const Task& task, Duration budget);
  static void Charge(const Task& task, Duration spent);

  // The queued task that should go next, or null; of one urgency, if that is given.
  Task* Next();
  Task* Next(int urgency);
  // Appends to `followers` at most `most` queued tasks that have not started, and that `suits`
  // finds fit for the batch of `leader`. They are taken round-robin from the processes that are no
  // more than `lead` ahead of their fair share.
  void FindFollowers(const Task& leader, size_t most, Duration lead,
                     const std::function<bool(const Task&)>& suits, std::vector<Task*>& followers);

 private:
  static ShareNode& Child(ShareNode& parent, uint64_t id);
  static Task* Descend(ShareNode* node);

  ShareNode root_;
  std::array<ShareNode, kUrgencies> urgencies_;
  uint64_t turns_ = 0;
  std::vector<Task*> cursors_;  // Kept for its capacity.
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_FAIR_QUEUE_H_
