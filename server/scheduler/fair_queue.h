#ifndef TENSORD_SERVER_SCHEDULER_FAIR_QUEUE_H_
#define TENSORD_SERVER_SCHEDULER_FAIR_QUEUE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "server/scheduler/task.h"

namespace tensord {

// A priority, a user or a process. Each has a virtual time: the device time that it has had,
// divided by its weight. The sibling with the least goes next.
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
  uint64_t turn = 0;         // Breaks ties in order of arrival.
  int members = 0;           // Tasks below it, queued or not.
  Waiting::node_type spare;  // Its entry for the parent's `waiting`, while it is not there.

  std::unordered_map<uint64_t, std::unique_ptr<ShareNode>> children;
  size_t sweep_at = 0;
  Waiting waiting;   // The children that have queued tasks.
  double floor = 0;  // How far the children's virtual time has come.

  Task* first = nullptr;  // A process's queued tasks.
  Task* last = nullptr;
};

// The tasks that wait for one device. Priorities share it by weight, 400 : 20 : 1, so urgent work
// goes first and none starves; users, and then their processes, share equally; and a process's
// tasks go in order, but for LetShortTasksPass. Every operation takes logarithmic time.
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
  // Queued tasks that have not started and could share a batch with `leader`, at most `most`. They
  // come in turns from the processes that are no more than `lead` ahead of their share.
  void FindFollowers(const Task& leader, size_t most, Duration lead, std::vector<Task*>& followers);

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
