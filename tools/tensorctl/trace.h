#ifndef TENSORD_CLIENT_TENSORCTL_TRACE_H_
#define TENSORD_CLIENT_TENSORCTL_TRACE_H_

#include "client/tensorctl/command_line.h"
#include "core/status.h"

namespace tensord {

Status TraceCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_TRACE_H_
