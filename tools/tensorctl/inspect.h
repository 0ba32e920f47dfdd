// `tensorctl info`, which prints the daemon's devices, limits and counters, and `tensorctl tune`,
// which has it find the best OpenCL work-group size. main calls them, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_INSPECT_H_
#define TENSORD_TOOLS_TENSORCTL_INSPECT_H_

#include "core/status.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

Status InfoCommand(const Command& command);
Status TuneCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_INSPECT_H_
