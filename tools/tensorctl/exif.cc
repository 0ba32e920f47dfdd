#include "tools/tensorctl/exif.h"

#include <libexif/exif-data.h>

#include <memory>
#include <string>
#include <vector>

#include "core/dcheck.h"

namespace tensord {
namespace {

int64_t OrientationOf(std::string_view exif) {
  const std::string block =
      std::string(exif.starts_with(kExifHeader) ? "" : kExifHeader).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()),
      exif_data_unref);
  // Only the first directory is the image's; the second is its thumbnail's.
  const ExifEntry* entry =
      data == nullptr ? nullptr
                      : exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

}  // namespace

TensorInfo Upright(const TensorInfo& image, std::string_view exif) {
  TD_DCHECK(image.rank() == 2 || image.rank() == 3);
  // By orientation, from 1. The flips are of the stored image.
  constexpr struct {
    bool flips[2];  // Of the order of the rows, and of the columns.
    bool transposes;
  } kTurns[] = {{{false, false}, false}, {{false, true}, false}, {{true, true}, false},
                {{true, false}, false},  {{false, false}, true}, {{true, false}, true},
                {{true, true}, true},    {{false, true}, true}};
  const int64_t orientation = OrientationOf(exif);
  if (orientation < 2 || orientation > 8) return image;
  const auto& turn = kTurns[orientation - 1];
  TensorInfo view = image;
  for (const int axis : {0, 1}) {
    if (turn.flips[axis]) view = *view.Slice(axis, view.shape()[axis] - 1, -1, -1);
  }
  if (turn.transposes) {
    std::vector<int64_t> axes = {1, 0, 2};
    axes.resize(view.rank());
    view = *view.Permute(axes);
  }
  view.set_layout(image.layout());
  return view;
}

}  // namespace tensord
