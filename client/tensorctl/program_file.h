#ifndef TENSORD_CLIENT_TENSORCTL_PROGRAM_FILE_H_
#define TENSORD_CLIENT_TENSORCTL_PROGRAM_FILE_H_

#include <string_view>

#include "core/graph.h"
#include "core/status.h"

namespace tensord {

// A tensord.v1.Program in protobuf's JSON form if it starts with a brace, or else in its text form.
StatusOr<Graph> ParseProgram(std::string_view text);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_PROGRAM_FILE_H_
