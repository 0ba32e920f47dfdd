// While a LeanHeap lives, malloc gives freed memory back to the system at once, in the whole
// process. Otherwise each thread's heap would keep the megabytes that gRPC reads ahead of an
// upload. The gRPC thread that serves PrepareStream holds one. Any number may live at once, on any
// threads.
#ifndef TENSORD_SERVER_BASE_LEAN_HEAP_H_
#define TENSORD_SERVER_BASE_LEAN_HEAP_H_

namespace tensord {

class LeanHeap {
 public:
  LeanHeap();
  LeanHeap(const LeanHeap&) = delete;
  LeanHeap& operator=(const LeanHeap&) = delete;
  ~LeanHeap();
};

}  // namespace tensord

#endif  // TENSORD_SERVER_BASE_LEAN_HEAP_H_
