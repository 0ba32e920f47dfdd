// Reads boxes from the outputs of the usual YOLO and SSD detectors, whose forms
// docs/command-line.md lists. `tensorctl run` calls it when a model was given a photo, on the main
// thread.
#ifndef TENSORD_TOOLS_TENSORCTL_DETECTIONS_H_
#define TENSORD_TOOLS_TENSORCTL_DETECTIONS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "client/client.h"
#include "tools/tensorctl/picture.h"

namespace tensord {

// An output, with the real numbers that it stands for.
struct Numbers {
  std::string name;
  Shape shape;
  bool are_integers;
  std::vector<float> values;
};

struct Detection {
  std::array<float, 4> box;  // Left, top, right and bottom, in pixels.
  float score;
  int64_t index;  // Of its class.
};

struct Detections {
  std::vector<Detection> found = {};
  int64_t classes = 0;   // 0 if the outputs do not tell.
  bool overlap = false;  // Whether the model leaves suppression to its caller.
};

// Whether an output that has the shape of a classifier's scores is instead a lone surviving box.
bool IsOneBox(const Numbers& output);

// Nothing if the outputs have no known form. The boxes are in the pixels of `source`. `classes` is
// how many the model's file names, or 0.
std::optional<Detections> ReadDetections(const std::vector<Numbers>& outputs,
                                         const SourceImage& source, int64_t classes,
                                         double threshold);

// Keeps the best `most`, best first. If they overlap, a box first suppresses the worse ones of its
// class.
Status KeepBest(const Client& client, int64_t most, Detections& detections);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_DETECTIONS_H_
