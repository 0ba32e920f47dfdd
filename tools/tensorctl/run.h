#ifndef TENSORD_TOOLS_TENSORCTL_RUN_H_
#define TENSORD_TOOLS_TENSORCTL_RUN_H_

#include "tools/tensorctl/command_line.h"

namespace tensord {

// Runs once, saves the outputs, and says what happened.
Status RunCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_RUN_H_
