// What the commands that ask the daemon about itself share.
#ifndef TENSORD_TOOLS_TENSORCTL_CONSOLE_H_
#define TENSORD_TOOLS_TENSORCTL_CONSOLE_H_

#include <memory>

#include "absl/strings/str_format.h"
#include "client/channel.h"
#include "core/errors.h"
#include "core/text.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

// For words of the daemon or its clients, which go to a terminal.
template <typename... Args>
void PrintLine(const absl::FormatSpec<Args...>& format, const Args&... args) {
  absl::PrintF("%s\n", Printable(absl::StrFormat(format, args...)));
}

// With no ring, and no second try.
inline StatusOr<std::shared_ptr<internal::Channel>> Dial(const Command& command) {
  TD_ASSIGN_OR_RETURN(internal::Target target, internal::Target::Parse(command.target));
  TD_RETURN_IF_ERROR(target.LoadCredentials(command.client));
  return internal::Channel::Open(target, false, nullptr);
}

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_CONSOLE_H_
