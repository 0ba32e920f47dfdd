// `tensorctl top` polls the daemon's counters, and shows the load of each device and client over
// each interval. It carries on across a restart of the daemon. main calls it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_TOP_H_
#define TENSORD_TOOLS_TENSORCTL_TOP_H_

#include "core/status.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

Status TopCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_TOP_H_
