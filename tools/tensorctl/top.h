#ifndef TENSORD_CLIENT_TENSORCTL_TOP_H_
#define TENSORD_CLIENT_TENSORCTL_TOP_H_

#include "client/tensorctl/command_line.h"
#include "core/status.h"

namespace tensord {

Status TopCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_TOP_H_
