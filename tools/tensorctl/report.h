// `tensorctl report`: checks and times each of the daemon's devices, and writes a Markdown page
// that a board's owner can share. main calls it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_REPORT_H_
#define TENSORD_TOOLS_TENSORCTL_REPORT_H_

#include "core/status.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

// Fails, after it has written the page, if a result is wrong or a run fails. When the time runs
// out, it writes the page and ends the process.
Status ReportCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_REPORT_H_
