#include "tools/tensorctl/npy.h"

#include "core/copy.h"
#include "fuzz.h"

namespace tensord::fuzz {

void FuzzNpy(Draw& draw) {
  std::string shape;
  for (int rank = draw.Below(11); rank > 0; --rank) shape += std::to_string(draw.Number()) + ", ";
  std::string header =
      std::string("{'descr': '") + draw.Pick({"<", ">", "|", "="}) +
      draw.Pick({"f4", "f2", "f8", "u1", "i2", "i8", "b1", "c8", "V2", "U3", "O"}) +
      "', 'fortran_order': " + draw.Pick({"False", "True"}) + ", 'shape': (" + shape + "), }\n";
  const auto edit = [&](std::string& text) {
    while (draw.Below(3) == 2) {
      const size_t at = draw.Any<uint8_t>() % (text.size() + 1);
      const size_t removed = draw.Below(8);
      text.replace(at, removed, draw.Bytes(draw.Below(8)));
    }
  };
  edit(header);
  const int version = 1 + draw.Below(3);
  const auto length = static_cast<uint32_t>(header.size());
  std::string file = std::string("\x93NUMPY") + static_cast<char>(version) + '\0' +
                     std::string(reinterpret_cast<const char*>(&length), version == 1 ? 2 : 4) +
                     header;
  edit(file);
  file.append(draw.Any<uint16_t>(), 'x');

  const StatusOr<Array> array = ParseNpy(file);
  if (!array.ok()) return;
  Require(array->info.total_size() <= std::ssize(array->memory) || array->info.num_elements() == 0,
          "the array overruns the file");
  std::vector<std::byte> dense(array->info.dense_size());
  CopyTensor(array->info, reinterpret_cast<const std::byte*>(array->memory.data()),
             array->info.Packed(), dense.data());
  Require(ParseNpy(NpyHeader(array->info) + std::string(dense.size(), 'y')).ok(),
          "what is written cannot be read");
}

}  // namespace tensord::fuzz
