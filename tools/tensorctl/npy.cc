#include "tools/tensorctl/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

std::string CodeOf(DType dtype) {
  const char kind = dtype == DType::kBF16        ? 'V'
                    : dtype == DType::kBool      ? 'b'
                    : dtype == DType::kComplex64 ? 'c'
                    : IsFloat(dtype)             ? 'f'
                    : IsSignedInteger(dtype)     ? 'i'
                                                 : 'u';
  return kind + std::to_string(SizeOf(dtype));
}

// Reads the few Python literals that a header holds.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  bool Eat(std::string_view word) {
    SkipSpace();
    if (!text_.starts_with(word)) return false;
    text_.remove_prefix(word.size());
    return true;
  }

  std::optional<std::string_view> String() {
    const char quote = Eat("'") ? '\'' : Eat("\"") ? '"' : '\0';
    const size_t end = quote == '\0' ? std::string_view::npos : text_.find(quote);
    if (end == std::string_view::npos) return std::nullopt;
    const std::string_view content = text_.substr(0, end);
    text_.remove_prefix(end + 1);
    return content;
  }

  std::optional<Shape> Tuple() {
    if (!Eat("(")) return std::nullopt;
    Shape shape;
    while (!Eat(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), extent);
      if (error != std::errc() || extent < 0) return std::nullopt;
      shape.push_back(extent);
      text_.remove_prefix(end - text_.data());
      Eat("L");  // Python 2 wrote it.
      if (!Eat(",")) return Eat(")") ? std::optional(shape) : std::nullopt;
    }
    return shape;
  }

 private:
  void SkipSpace() {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
  }

  std::string_view text_;
};

struct Header {
  std::string descr;
  bool fortran_order = false;
  Shape shape;
};

StatusOr<Header> ParseHeader(std::string_view text) {
  Scanner scanner(text);
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  bool sound = scanner.Eat("{");
  while (sound && !scanner.Eat("}")) {
    const std::optional<std::string_view> key = scanner.String();
    sound = key && scanner.Eat(":");
    if (sound && key == "descr") {
      if (scanner.Eat("["))
        return InvalidArgument("it holds a structured array; save one field of it");
      sound = (descr = scanner.String()).has_value();
    } else if (sound && key == "fortran_order") {
      fortran_order = scanner.Eat("True");
      sound = *fortran_order || scanner.Eat("False");
    } else {
      sound = sound && key == "shape" && (shape = scanner.Tuple());
    }
    scanner.Eat(",");
  }
  if (!sound || !descr || !fortran_order || !shape) {
    return InvalidArgument("its header %s is damaged; it must give descr, fortran_order and shape",
                           Quoted(text.substr(0, text.find('}') + 1)));
  }
  return Header{std::string(*descr), *fortran_order, *shape};
}

StatusOr<DType> ParseType(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const DType dtype : kAllDTypes) {
    if (code == CodeOf(dtype)) return dtype;
  }
  return InvalidArgument(
      "its type is %s; it must be a bool, an integer, a float of up to 64 bits or complex64",
      Quoted(descr));
}

Status Truncated(int64_t needed, size_t held) {
  return InvalidArgument("the file is truncated: it needs %d bytes and has %d", needed, held);
}

struct Contents {
  TensorInfo info;  // Within the file.
  bool is_big_endian;
};

StatusOr<Contents> ContentsOf(std::string_view file) {
  if (!IsNpy(file)) return InvalidArgument("it is not a .npy file");
  constexpr int64_t kLongestPrefix = 12;
  if (file.size() < kLongestPrefix) return Truncated(kLongestPrefix, file.size());
  const int version = static_cast<unsigned char>(file[6]);
  if (version < 1 || version > 3)
    return InvalidArgument("its format version is %d; it must be 1, 2 or 3", version);
  const int64_t prefix = version == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], prefix - 8);
  const int64_t start = prefix + length;
  if (std::ssize(file) < start) return Truncated(start, file.size());

  TD_ASSIGN_OR_RETURN(Header header, ParseHeader(file.substr(prefix, length)));
  TD_ASSIGN_OR_RETURN(const DType dtype, ParseType(header.descr));
  if (header.fortran_order) std::ranges::reverse(header.shape);
  TD_ASSIGN_OR_RETURN(TensorInfo info, TensorInfo::Dense(dtype, header.shape));
  TD_ASSIGN_OR_RETURN(info, info.PlacedAt(start));
  if (header.fortran_order) {
    std::vector<int64_t> reversed;
    for (int axis = info.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
    TD_ASSIGN_OR_RETURN(info, info.Permute(reversed));
  }
  return Contents{std::move(info), header.descr[0] == '>'};
}

}  // namespace

bool IsNpy(std::string_view file) {
  return !file.empty() && kMagic.starts_with(file.substr(0, kMagic.size()));
}

StatusOr<TensorInfo> PeekNpy(std::string_view start) {
  TD_ASSIGN_OR_RETURN(const Contents contents, ContentsOf(start));
  return contents.info;
}

StatusOr<Array> ParseNpy(std::string file) {
  TD_ASSIGN_OR_RETURN(Contents contents, ContentsOf(file));
  TensorInfo& info = contents.info;
  if (std::ssize(file) < info.total_size()) return Truncated(info.total_size(), file.size());
  const int64_t word = info.dtype() == DType::kComplex64 ? 4 : SizeOf(info.dtype());
  for (int64_t at = info.offset(); contents.is_big_endian && at < info.total_size(); at += word) {
    std::reverse(file.begin() + at, file.begin() + at + word);
  }
  return Array{std::move(info), std::move(file)};
}

std::string NpyHeader(const TensorInfo& info) {
  Shape shape = info.shape();
  if (info.channels() != 1) shape.push_back(info.channels());
  std::string extents;
  for (const int64_t extent : shape)
    extents += (extents.empty() ? "" : ", ") + std::to_string(extent);
  std::string text = absl::StrFormat("{'descr': '%c%s', 'fortran_order': False, 'shape': (%s%s), }",
                                     SizeOf(info.dtype()) == 1 ? '|' : '<', CodeOf(info.dtype()),
                                     extents, shape.size() == 1 ? "," : "");
  constexpr int64_t kPrefix = 10;
  text.resize(RoundUp(kPrefix + std::ssize(text) + 1, 64) - kPrefix, ' ');
  text.back() = '\n';
  const char rest[] = {1, 0, static_cast<char>(text.size() & 0xff),
                       static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + std::string(rest, sizeof(rest)) + text;
}

}  // namespace tensord
