// Writes and reads the file that holds a published model. ModelStore calls it: on a gRPC thread to
// publish, and on its own thread to restore.
//
// Format 1 is the line "tensord-model-1", four sections, and the bytes of each constant in turn.
// A section is its size, in 8 little-endian bytes, and its content:
//   1. a tensord.v1.ModelDescription
//   2. a tensord.v1.Program, without the constants' data
//   3. each constant's digest, joined
//   4. the Digest of the three sections before
#ifndef TENSORD_SERVER_SESSION_MODEL_FILE_H_
#define TENSORD_SERVER_SESSION_MODEL_FILE_H_

#include <filesystem>
#include <functional>

#include "core/model_description.h"
#include "core/status.h"
#include "server/program/program_cache.h"

namespace tensord {

// The file is on the disk when this returns.
Status WriteModelFile(const std::filesystem::path& path, const ModelDescription& description,
                      const CheckedProgram& program);

struct RestoredModel {
  ModelDescription description;  // As it was written.
  ProgramPtr program;
};
using PrepareModel = std::function<StatusOr<ProgramPtr>(const Graph&, const ProgramCache::Fill&)>;
// DataLoss if the file is damaged.
StatusOr<RestoredModel> ReadModelFile(const std::filesystem::path& path,
                                      const PrepareModel& prepare);

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_MODEL_FILE_H_
