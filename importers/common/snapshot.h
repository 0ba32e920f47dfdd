// A Snapshot is a private copy of a file's content, which stays the same whatever is done to the
// file later. A model's weights point into one, so that rewriting the file cannot change a loaded
// model. Bytes takes them, on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_COMMON_SNAPSHOT_H_
#define TENSORD_IMPORTERS_COMMON_SNAPSHOT_H_

#include "core/files.h"
#include "core/status.h"

namespace tensord::importer {

struct Snapshot {
  // `fd` must be a regular file. A large one is copied to a file with no name, in $TMPDIR or
  // /var/tmp, so that it need not stay in memory. Aborted if the file changes meanwhile.
  static StatusOr<Snapshot> Take(int fd);

  Mapping bytes;
  bool has_file = false;  // Whether pages that are dropped can be read again.
};

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_COMMON_SNAPSHOT_H_
