// `tensorctl doctor` checks the socket, its permissions, the daemon and OpenCL, and prints what to
// type to mend each problem that it finds. main calls it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_DOCTOR_H_
#define TENSORD_TOOLS_TENSORCTL_DOCTOR_H_

#include "core/status.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

// Fails if it finds a problem.
Status DoctorCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_DOCTOR_H_
