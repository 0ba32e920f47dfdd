#ifndef TENSORD_SERVER_BASE_LEAN_HEAP_H_
#define TENSORD_SERVER_BASE_LEAN_HEAP_H_

namespace tensord {

// While one lives, the C library gives freed memory back to the system at once. Otherwise each
// thread's heap would keep the megabytes that gRPC reads ahead of an upload.
class LeanHeap {
 public:
  LeanHeap();
  LeanHeap(const LeanHeap&) = delete;
  LeanHeap& operator=(const LeanHeap&) = delete;
  ~LeanHeap();
};

}  // namespace tensord

#endif  // TENSORD_SERVER_BASE_LEAN_HEAP_H_
