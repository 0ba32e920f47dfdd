// Parses the file that names a model's classes, in any of the forms that docs/command-line.md
// lists. `tensorctl run` calls it for --labels, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_LABELS_H_
#define TENSORD_TOOLS_TENSORCTL_LABELS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"

namespace tensord {

// A label for each of `classes`, safe to print. It is empty where the file's numbers leave a gap.
// With 0 classes, the file says how many there are.
StatusOr<std::vector<std::string>> ParseLabels(std::string_view file, int64_t classes);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_LABELS_H_
