// A file's content as it is now, whatever is done to the file later.
#ifndef TENSORD_IMPORTERS_COMMON_SNAPSHOT_H_
#define TENSORD_IMPORTERS_COMMON_SNAPSHOT_H_

#include "core/files.h"
#include "core/status.h"

namespace tensord::importer {

struct Snapshot {
  // Of a regular file. A large one is copied to a file with no name, in $TMPDIR or /var/tmp, so
  // that it need not stay in memory. Aborted if the file changes meanwhile.
  static StatusOr<Snapshot> Take(int fd);

  Mapping bytes;
  bool has_file = false;  // Whether pages that are dropped can be read again.
};

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_COMMON_SNAPSHOT_H_
