#include "server/crash_record.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <tuple>

namespace tensord {
namespace {

constexpr uint32_t kMagic = 0x31485243;  // "CRH1"
constexpr int kExited = -1;

struct Stored {
  uint32_t magic = kMagic;
  int32_t signal = 0;  // Or kExited.
  int32_t count = 0;
};

std::atomic<int> armed_fd = -1;
int earlier_crashes = 0;
std::array<struct sigaction, NSIG> earlier_handlers;

void Store(int fd, Stored stored) { std::ignore = pwrite(fd, &stored, sizeof(stored), 0); }

void NoteCrash(int signal) {
  if (const int fd = armed_fd.exchange(-1); fd >= 0)
    Store(fd, {.signal = signal, .count = earlier_crashes + 1});
}

void OnFatalSignal(int signal, siginfo_t* info, void* /*context*/) {
  const bool sent = info->si_code <= 0;
  if (!sent || info->si_pid == getpid()) NoteCrash(signal);
  sigaction(signal, &earlier_handlers[signal], nullptr);
  // When this handler returns, a faulting instruction runs again, so the earlier handler gets the
  // fault with its details. The other signals do not recur, and must be raised.
  if (sent || signal == SIGSYS || signal == SIGTRAP) raise(signal);
}

}  // namespace

CrashRecord ReadCrashRecord(int fd) {
  Stored stored;
  if (pread(fd, &stored, sizeof(stored), 0) != sizeof(stored) || stored.magic != kMagic ||
      stored.count < 0 || stored.count > 1'000'000) {
    return {};
  }
  return {stored.signal == 0         ? ""
          : stored.signal == kExited ? "a call of exit"
                                     : strsignal(stored.signal),
          stored.count};
}

void ArmCrashRecord(int fd, int count) {
  Store(fd, {.count = count});
  earlier_crashes = count;
  armed_fd = fd;
  struct sigaction action = {};
  action.sa_sigaction = OnFatalSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS, SIGTRAP})
    sigaction(signal, &action, &earlier_handlers[signal]);
  std::atexit([] { NoteCrash(kExited); });
}

void ClearCrashRecord(int fd) {
  armed_fd = -1;
  Store(fd, {});
}

}  // namespace tensord
