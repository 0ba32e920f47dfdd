// WindowShares hands out the windows of one stage. Each thread has a share of consecutive ones, in
// the same place in every stage, so a layer mostly reads what its own core's cache holds from the
// layer before. A thread that ends its share takes half of the largest that is left. Policy keeps
// one for each task, and calls it under the scheduler's mutex.
#ifndef TENSORD_SERVER_SCHEDULER_WINDOW_SHARES_H_
#define TENSORD_SERVER_SCHEDULER_WINDOW_SHARES_H_

#include <cstdint>
#include <span>
#include <vector>

namespace tensord {

class WindowShares {
 public:
  // Shares out `windows` in proportion to each thread's speed.
  void Deal(int64_t windows, std::span<const double> speeds);
  // Needs a window that has not been claimed.
  int64_t Claim(int thread);

 private:
  struct Share {
    int64_t size() const { return end - begin; }

    int64_t begin;
    int64_t end;
  };

  std::vector<Share> shares_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_WINDOW_SHARES_H_
