// Records a crash that the OpenCL driver may have caused, so that the next daemon can do without
// the driver for a while. A signal sent by another process does not count as a crash. main.cc reads
// and clears the record on the main thread; GpuExecutor's thread arms it just before loading the
// driver.
#ifndef TENSORD_SERVER_CRASH_RECORD_H_
#define TENSORD_SERVER_CRASH_RECORD_H_

#include <string>

namespace tensord {

struct CrashRecord {
  std::string cause;  // Of the last daemon's crash, or empty if it had none.
  int count = 0;      // Since the last clean exit.
};

// `fd` is an open file that lasts from one daemon to the next.
CrashRecord ReadCrashRecord(int fd);
// Call it before the driver is loaded. From then on, a crash or a call of exit is written to the
// file. `count` is the number of crashes so far, from ReadCrashRecord.
void ArmCrashRecord(int fd, int count);
// For a clean exit.
void ClearCrashRecord(int fd);

}  // namespace tensord

#endif  // TENSORD_SERVER_CRASH_RECORD_H_
