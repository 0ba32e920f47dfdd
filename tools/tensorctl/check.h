// `tensorctl check`, which says whether a model will run, and with how much memory, or else all
// that is missing. main calls it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_CHECK_H_
#define TENSORD_TOOLS_TENSORCTL_CHECK_H_

#include "tools/tensorctl/command_line.h"

namespace tensord {

Status CheckCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_CHECK_H_
