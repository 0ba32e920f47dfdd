#ifndef TENSORD_CLIENT_TENSORCTL_BENCH_H_
#define TENSORD_CLIENT_TENSORCTL_BENCH_H_

#include "client/tensorctl/command_line.h"
#include "core/status.h"

namespace tensord {

// Forks its clients, so this process must not have connected yet.
Status BenchCommand(const Command& command);
Status PingCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_BENCH_H_
