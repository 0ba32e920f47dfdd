#ifndef TENSORD_TOOLS_TENSORCTL_TOP_H_
#define TENSORD_TOOLS_TENSORCTL_TOP_H_

#include "core/status.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

Status TopCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_TOP_H_
