// Helpers for the commands that report on the daemon, such as `info`, `doctor` and `trace`:
// printing its text safely, and connecting without a Client. They are called on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_CONSOLE_H_
#define TENSORD_TOOLS_TENSORCTL_CONSOLE_H_

#include <memory>

#include "absl/strings/str_format.h"
#include "client/channel.h"
#include "core/errors.h"
#include "core/text.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

// Prints a line through Printable, since text from the daemon or its clients could hold control
// characters that a terminal would obey.
template <typename... Args>
void PrintLine(const absl::FormatSpec<Args...>& format, const Args&... args) {
  absl::PrintF("%s\n", Printable(absl::StrFormat(format, args...)));
}

// Connects to the command's target once, with no ring and no retries.
inline StatusOr<std::shared_ptr<internal::Channel>> Dial(const Command& command) {
  TD_ASSIGN_OR_RETURN(internal::Target target, internal::Target::Parse(command.target));
  TD_RETURN_IF_ERROR(target.LoadCredentials(command.client));
  return internal::Channel::Open(target, false, nullptr);
}

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_CONSOLE_H_
