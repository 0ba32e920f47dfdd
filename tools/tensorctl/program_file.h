// Parses a program that a user has written as a .txtpb or .json file into a Graph. LoadJob calls
// it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_PROGRAM_FILE_H_
#define TENSORD_TOOLS_TENSORCTL_PROGRAM_FILE_H_

#include <filesystem>
#include <string_view>

#include "core/graph.h"
#include "core/status.h"

namespace tensord {

// A tensord.v1.Program in protobuf's JSON form if it starts with a brace, or else in its text form.
// A constant that has only a name, ending in .npy, is the array of that file in `folder`.
StatusOr<Graph> ParseProgram(std::string_view file, const std::filesystem::path& folder = {});

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_PROGRAM_FILE_H_
