// libpng and libjpeg report errors by longjmp. So each Decode and Encode method holds no object
// with a destructor across a call into them; what must be freed belongs to its class.
#include "tools/tensorctl/image.h"

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <span>
#include <vector>

// jpeglib.h needs <cstdio> first, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>
#include <png.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/dcheck.h"
#include "core/errors.h"
#include "core/text.h"
#include "tools/tensorctl/exif.h"

namespace tensord {
namespace {

// A small file can claim any size.
constexpr int64_t kMaxPixels = int64_t{1} << 29;

class Decoder {
 public:
  StatusOr<Array> Result(const char* format, bool decoded) {
    if (!decoded) return InvalidArgument("cannot decode the %s: %s", format, Printable(error_));
    return Array{Upright(array_.info, exif_), std::move(array_.memory)};
  }

 protected:
  bool MakeRoom(DType dtype, int64_t height, int64_t width, int64_t channels) {
    if (height * width > kMaxPixels) {
      error_ = absl::StrFormat("it is %dx%d; an image may have at most 2^29 pixels", width, height);
      return false;
    }
    array_.info = *TensorInfo::Dense(
        dtype, channels == 1 ? Shape{height, width} : Shape{height, width, channels});
    array_.info.set_layout(Layout::kNhwc);
    array_.memory.resize(array_.info.total_size());
    return true;
  }
  unsigned char* Row(int64_t y) {
    return reinterpret_cast<unsigned char*>(array_.memory.data()) + y * array_.info.strides()[0];
  }

  std::string error_;
  std::string exif_;

 private:
  Array array_;
};

class PngDecoder : public Decoder {
 public:
  explicit PngDecoder(std::string_view file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail,
                                    [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  bool Decode() {
    if (info_ == nullptr || setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_read_fn(png_, this, Read);
    png_read_info(png_, info_);
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png_);
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_GRAY &&
        png_get_bit_depth(png_, info_) < 8)
      png_set_expand_gray_1_2_4_to_8(png_);
    png_set_swap(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    const DType dtype = png_get_bit_depth(png_, info_) == 16 ? DType::kU16 : DType::kU8;
    if (!MakeRoom(dtype, height, png_get_image_width(png_, info_), png_get_channels(png_, info_)))
      return false;
    for (int64_t row = 0; row < passes * height; ++row)
      png_read_row(png_, Row(row % height), nullptr);
    png_read_end(png_, info_);
    exif_ = Exif();
    return true;
  }

 private:
  std::string Exif() const {
    png_uint_32 size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &size, &exif) != 0)
      return {reinterpret_cast<const char*>(exif), size};
    // ImageMagick's older form is a text: a name, a length, and lines of hexadecimal.
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (const png_text& text : std::span(texts, count)) {
      if (std::string_view(text.key) != "Raw profile type exif") continue;
      const std::vector<std::string> parts = absl::StrSplit(text.text, absl::MaxSplits('\n', 3));
      return absl::HexStringToBytes(absl::StrReplaceAll(parts.back(), {{"\n", ""}}));
    }
    return {};
  }

  static void Fail(png_structp png, const char* message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->error_ = message;
    png_longjmp(png, 1);
  }
  static void Read(png_structp png, png_bytep to, size_t size) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "the file is truncated");
    std::memcpy(to, rest.data(), size);
    rest.remove_prefix(size);
  }

  std::string_view rest_;
  png_structp png_;
  png_infop info_;
};

class PngEncoder {
 public:
  PngEncoder()
      : png_(png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, Fail,
                                     [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngEncoder() { png_destroy_write_struct(&png_, &info_); }

  bool Encode(const TensorInfo& info, const void* pixels, std::string_view palette,
              std::string& file) {
    constexpr int kColours[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGB_ALPHA};
    if (info_ == nullptr || setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_write_fn(png_, &file, Write, [](png_structp) {});
    png_set_IHDR(png_, info_, info.shape()[1], info.shape()[0], 8 * SizeOf(info.dtype()),
                 palette.empty() ? kColours[info.shape()[2] - 1] : PNG_COLOR_TYPE_PALETTE,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (!palette.empty())
      png_set_PLTE(png_, info_, reinterpret_cast<const png_color*>(palette.data()), 256);
    png_write_info(png_, info_);
    png_set_swap(png_);
    for (int64_t y = 0; y < info.shape()[0]; ++y)
      png_write_row(png_, static_cast<png_const_bytep>(pixels) + y * info.strides()[0]);
    png_write_end(png_, nullptr);
    return true;
  }

 private:
  static void Fail(png_structp png, const char* /*message*/) { png_longjmp(png, 1); }
  static void Write(png_structp png, png_bytep from, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(png))
        ->append(reinterpret_cast<const char*>(from), size);
  }

  png_structp png_;
  png_infop info_;
};

class JpegDecoder : public Decoder {
 public:
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  bool Decode(std::string_view file) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    if (setjmp(on_error_) != 0) return false;
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&jpeg_, TRUE);
    for (auto* marker = jpeg_.marker_list; marker != nullptr && exif_.empty();
         marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifHeader)) exif_ = data;
    }
    // libjpeg turns YCCK into CMYK, but neither into RGB.
    const bool is_cmyk = jpeg_.out_color_space == JCS_CMYK;
    const int channels = is_cmyk ? 3 : jpeg_.num_components;
    if (channels != 1 && channels != 3) {
      error_ = absl::StrFormat("it has %d components; it must be grey, RGB or CMYK", channels);
      return false;
    }
    if (!MakeRoom(DType::kU8, jpeg_.image_height, jpeg_.image_width, channels)) return false;
    inks_.resize(is_cmyk ? size_t{4} * jpeg_.image_width : 0);
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = Row(jpeg_.output_scanline);
      JSAMPROW decoded = is_cmyk ? inks_.data() : row;
      jpeg_read_scanlines(&jpeg_, &decoded, 1);
      if (is_cmyk) InksToRgb(row);
    }
    return true;
  }

 private:
  // Files follow Photoshop, where 255 is no ink.
  void InksToRgb(JSAMPROW rgb) const {
    for (size_t at = 0; at < inks_.size(); at += 4) {
      for (int c = 0; c < 3; ++c) *rgb++ = (inks_[at + c] * inks_[at + 3] + 127) / 255;
    }
  }

  static void Fail(j_common_ptr jpeg) {
    auto* self = static_cast<JpegDecoder*>(jpeg->client_data);
    char message[JMSG_LENGTH_MAX] = "the file is truncated";
    if (jpeg->err->msg_code != JWRN_JPEG_EOF) jpeg->err->format_message(jpeg, message);
    self->error_ = message;
    std::longjmp(self->on_error_, 1);
  }
  // After these warnings libjpeg would make up pixels. Cameras cause the others routinely.
  static void Warn(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
      Fail(jpeg);
  }

  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  std::jmp_buf on_error_ = {};
  std::vector<JSAMPLE> inks_;  // A row of CMYK.
};

}  // namespace

bool IsPng(std::string_view file) { return file.starts_with("\x89PNG"); }
bool IsJpeg(std::string_view file) { return file.starts_with("\xff\xd8"); }

StatusOr<Array> DecodePng(std::string_view file) {
  PngDecoder decoder(file);
  return decoder.Result("PNG", decoder.Decode());
}

StatusOr<Array> DecodeJpeg(std::string_view file) {
  JpegDecoder decoder;
  return decoder.Result("JPEG", decoder.Decode(file));
}

StatusOr<std::string> EncodePng(const TensorInfo& info, const void* pixels,
                                std::string_view palette) {
  TD_DCHECK(info.rank() == 3 && info.shape()[2] >= 1 && info.shape()[2] <= 4);
  TD_DCHECK(palette.empty() || palette.size() == size_t{256} * 3);
  if (std::max(info.shape()[0], info.shape()[1]) > PNG_USER_WIDTH_MAX)
    return InvalidArgument("a side may have at most %d pixels", PNG_USER_WIDTH_MAX);
  std::string file;
  if (PngEncoder().Encode(info, pixels, palette, file)) return file;
  return Status(StatusCode::kResourceExhausted, "there is no memory to encode it");
}

}  // namespace tensord
