// `tensorctl bench`, which times runs from one or more client processes, and `tensorctl ping`,
// which times empty gRPC calls. main calls them, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_BENCH_H_
#define TENSORD_TOOLS_TENSORCTL_BENCH_H_

#include "core/status.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

// Forks its clients, so this process must not have connected yet.
Status BenchCommand(const Command& command);
Status PingCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_BENCH_H_
