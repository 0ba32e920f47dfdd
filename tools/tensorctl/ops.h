// `tensorctl ops` prints the list of operators, the help for one, or the reference page in
// Markdown, all from the daemon's own descriptions. main calls it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_OPS_H_
#define TENSORD_TOOLS_TENSORCTL_OPS_H_

#include "tools/tensorctl/command_line.h"

namespace tensord {

Status OpsCommand(const Command& command);

// Says that there is no operator `name`, and which have similar names.
Status NoSuchOperator(const std::vector<OperatorDescription>& operators, const std::string& name);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_OPS_H_
