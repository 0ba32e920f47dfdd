// The daemon's log, for any part of server/ on any thread. Lines go to standard error, with a
// syslog priority in front when that is systemd's journal.
#ifndef TENSORD_SERVER_BASE_LOG_H_
#define TENSORD_SERVER_BASE_LOG_H_

#include <cstdint>
#include <string_view>

namespace tensord {

// The values are syslog's.
enum class Severity : uint8_t { kError = 3, kWarning = 4, kInfo = 6 };

// Writes exactly one line: control characters in `message` are escaped.
void Log(Severity severity, std::string_view message);

// For what a client can cause at will: at most 10 lines a minute, all such messages together.
void LogSparingly(Severity severity, std::string_view message);

}  // namespace tensord

#endif  // TENSORD_SERVER_BASE_LOG_H_
