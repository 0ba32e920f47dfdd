// `tensorctl trace` records every run that the daemon serves for a while, and writes them in
// Chrome's trace event format, which Perfetto opens. main calls it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_TRACE_H_
#define TENSORD_TOOLS_TENSORCTL_TRACE_H_

#include <string>
#include <vector>

#include "core/status.h"
#include "tensord/v1/tensord.pb.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

Status TraceCommand(const Command& command);

// Writes the file, and says so on standard error.
Status SaveTrace(const std::string& path, const std::vector<v1::TraceReply::Run>& runs);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_TRACE_H_
