#ifndef TENSORD_CLIENT_TENSORCTL_DOCTOR_H_
#define TENSORD_CLIENT_TENSORCTL_DOCTOR_H_

#include "client/tensorctl/command_line.h"
#include "core/status.h"

namespace tensord {

// Fails if it finds a problem.
Status DoctorCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_DOCTOR_H_
