// The commands that ask the daemon about itself.
#ifndef TENSORD_CLIENT_TENSORCTL_INSPECT_H_
#define TENSORD_CLIENT_TENSORCTL_INSPECT_H_

#include "client/tensorctl/command_line.h"
#include "core/status.h"

namespace tensord {

Status InfoCommand(const Command& command);
Status TuneCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_INSPECT_H_
