// `tensorctl run` runs an operator, a model or a program once, saves the outputs, and prints a
// summary or a classifier's best classes. main calls it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_RUN_H_
#define TENSORD_TOOLS_TENSORCTL_RUN_H_

#include "tools/tensorctl/command_line.h"

namespace tensord {

Status RunCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_RUN_H_
