// `tensorctl bench --profile`, which times each layer. BenchCommand calls it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_PROFILE_H_
#define TENSORD_TOOLS_TENSORCTL_PROFILE_H_

#include "tools/tensorctl/command_line.h"

namespace tensord {

Status ProfileCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_PROFILE_H_
