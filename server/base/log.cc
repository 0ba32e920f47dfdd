#include "server/base/log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "core/mutex.h"
#include "core/text.h"

namespace tensord {
namespace {

// JOURNAL_STREAM holds the device and inode of the journal's stream. They must be compared, since
// standard error may have been redirected.
bool WritesToJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file = {};
  return stream != nullptr && fstat(STDERR_FILENO, &file) == 0 &&
         absl::StrFormat("%d:%d", file.st_dev, file.st_ino) == stream;
}

}  // namespace

void Log(Severity severity, std::string_view message) {
  static const bool kJournal = WritesToJournal();
  const std::string prefix =
      kJournal ? absl::StrFormat("<%d>", static_cast<int>(severity)) : "tensord: ";
  std::fputs((prefix + Printable(message) + "\n").c_str(), stderr);
}

void LogSparingly(Severity severity, std::string_view message) {
  static Mutex mutex;
  static std::chrono::steady_clock::time_point minute_ends;
  static int lines = 0;
  {
    const MutexLock lock(mutex);
    if (const auto now = std::chrono::steady_clock::now(); now > minute_ends) {
      minute_ends = now + std::chrono::minutes(1);
      lines = 0;
    }
    if (lines == 10) return;
    ++lines;
  }
  Log(severity, message);
}

}  // namespace tensord
