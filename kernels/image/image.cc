// The image operators: descriptions and shape rules. All but crop run as Jobs (job.h).
#include "core/errors.h"
#include "kernels/image/steps.h"
#include "kernels/shape/copy.h"

namespace tensord::ops::image {
namespace {

using ::tensord::image::Job;
using ::tensord::image::Picture;
using ::tensord::image::ReadPicture;
namespace steps = ::tensord::image;

Outputs OneOutput(DType dtype, const Shape& shape, int64_t channels = 1) {
  TD_ASSIGN_OR_RETURN(const TensorInfo output, TensorInfo::Dense(dtype, shape, channels));
  return std::vector{output};
}

Outputs InferConversion(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Picture source,
                      ReadPicture(context.inputs, context.Get<std::string>("format")));
  TD_ASSIGN_OR_RETURN(const Shape shape, ShapeOfFormat(source, context.Get<std::string>("to")));
  return OneOutput(DType::kU8, shape);
}

std::vector<Job> ConversionJobs(const OpContext& context) {
  const Picture source = *ReadPicture(context.inputs, context.Get<std::string>("format"));
  const Picture target = *ReadPicture(context.outputs, context.Get<std::string>("to"));
  if (target.is_yuv) return ToYuv(context, source, target);
  Job job = ToRgb(context, source, std::ssize(target.planes));
  job.SetTarget(DType::kU8, target.planes);
  return {job};
}

// The output of a resize or a crop: like the input, but with the height and width of the job's
// target.
Outputs Resized(const TensorInfo& input, const Job& job) {
  Shape shape = input.shape();
  const int rows = ReadPicture(input)->is_batch ? 1 : 0;
  shape[rows] = job.height;
  shape[rows + 1] = job.width;
  return OneOutput(input.dtype(), shape, input.channels());
}

// For both resize and letterbox, which is the one with the attribute `fill`.
StatusOr<Job> ResizeJob(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Picture source, ReadPicture(context.inputs[0]));
  Job job = Job::Over(source);
  TD_RETURN_IF_ERROR(Fit(context, context.attributes.contains("fill") ? "letterbox" : "stretch",
                         {context.Get<int64_t>("width"), context.Get<int64_t>("height")}, job));
  return job;
}

Outputs InferResize(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Job job, ResizeJob(context));
  return Resized(context.inputs[0], job);
}

std::vector<Job> ResizeJobs(const OpContext& context) {
  Job job = *ResizeJob(context);
  job.SetTarget(context.outputs[0].dtype(), ReadPicture(context.outputs[0])->planes);
  return {job};
}

Outputs InferCrop(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Picture source, ReadPicture(context.inputs[0]));
  Job job = Job::Over(source);
  TD_RETURN_IF_ERROR(Crop({context.Get<int64_t>("left"), context.Get<int64_t>("top"),
                           context.Get<int64_t>("width"), context.Get<int64_t>("height")},
                          job));
  return Resized(context.inputs[0], job);
}

TensorInfo CropView(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  Region region = {Ints(input.rank()), context.outputs[0].shape()};
  const int rows = ReadPicture(input)->is_batch ? 1 : 0;
  region.start[rows] = context.Get<int64_t>("top");
  region.start[rows + 1] = context.Get<int64_t>("left");
  return *input.Crop(region);
}

// A crop is a view of its input. Where the output needs memory of its own, the plans copy that
// view.
Operator CropOperator(OperatorDescription description) {
  return {.description = std::move(description),
          .infer = InferCrop,
          .plan_cpu =
              [](const OpContext& context, IsaSet isa) {
                const TensorInfo view = CropView(context);
                return reshape::CopyOperator().plan_cpu({{}, {&view, 1}, context.outputs}, isa);
              },
          .plan_gpu =
              [](const OpContext& context, const GpuLimits& limits) {
                const TensorInfo view = CropView(context);
                return reshape::CopyOperator().plan_gpu({{}, {&view, 1}, context.outputs}, limits);
              },
          .view = [](const OpContext& context, int) { return std::optional(CropView(context)); }};
}

bool IsNhwc(const OpContext& context) { return context.Get<std::string>("layout") == "nhwc"; }

Outputs InferPreprocess(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Job job, steps::Preprocess(context));
  TD_ASSIGN_OR_RETURN(
      std::vector<TensorInfo> outputs,
      OneOutput(DType::kF32, IsNhwc(context)
                                 ? Shape{job.images, job.height, job.width, job.channels}
                                 : Shape{job.images, job.channels, job.height, job.width}));
  outputs[0].set_layout(IsNhwc(context) ? Layout::kNhwc : Layout::kNchw);
  return outputs;
}

std::vector<Job> PreprocessJobs(const OpContext& context) {
  Job job = *steps::Preprocess(context);
  AimAt(context, IsNhwc(context) ? Ints{0, 1, 2, 3} : Ints{0, 2, 3, 1}, job);
  return {job};
}

AttributeDescription Format(std::string name, std::string help, bool required) {
  return {std::move(name), AttributeType::kString, std::move(help),
          required,        std::nullopt,           steps::FormatNames()};
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  const std::vector<std::string> planes = {"x", "u", "v"};
  const AttributeDescription width = {"width", kInt, "Of the output, in pixels.", true};
  const AttributeDescription height = {"height", kInt, "Of the output, in pixels.", true};
  const AttributeDescription matrix =
      Choice("matrix", "How luma and chroma stand for colours.", {"bt601", "bt709"});
  const AttributeDescription range =
      Choice("range", "Whether luma spans 16 to 235, or 0 to 255 as in JPEG.", {"limited", "full"});
  const AttributeDescription mode =
      Choice("mode", "As OpenCV's INTER_LINEAR, INTER_NEAREST and INTER_AREA.",
             {"bilinear", "nearest", "area"});
  const AttributeDescription fill = {"fill", kFloat, "The level of a letterbox's border.", false,
                                     114.0};

  OperatorDescription convert = {
      .name = "convert_color",
      .help =
          "Changes an image's pixel format. YUV comes as planes (NV12: [H,W] and [H/2,W/2,2]) "
          "or as OpenCV's one tensor ([H*3/2,W]; YUYV: [H,W,2]), and is made as the latter.",
      .inputs = planes,
      .attributes = {Format("format", "Of the input.", true),
                     Format("to", "Of the output. The grey of a YUV image is its luma, unchanged.",
                            true),
                     matrix, range},
      .types = {DType::kU8},
      .optional_inputs = 2};
  OperatorDescription resize = {
      .name = "resize",
      .help = "Stretches an image, which is [H,W], [H,W,C] or [N,H,W,C], to a new size.",
      .attributes = {width, height, mode},
      .types = {DType::kU8, DType::kF32}};
  OperatorDescription letterbox = {
      .name = "letterbox",
      .help =
          "Fits an image of W by H within a border, as YOLO does. With r = min(width / W, "
          "height / H) it becomes w = round(W * r) by h = round(H * r), ties to even, at "
          "left = (width - w) // 2 and top = (height - h) // 2; so x came from "
          "(x - left) * W / w.",
      .attributes = {width, height, mode, fill},
      .types = resize.types};
  OperatorDescription crop = {
      .name = "crop",
      .help = "Takes a rectangle that lies within an image. In a program it copies nothing.",
      .attributes = {{"left", kInt, "Its first column.", false, int64_t{0}},
                     {"top", kInt, "Its first row.", false, int64_t{0}},
                     width,
                     height},
      .types = resize.types};
  OperatorDescription preprocess = {
      .name = "preprocess",
      .help =
          "Makes a network's f32 input from an image in one pass: convert_color, crop, resize "
          "or letterbox, then (pixel - mean) / deviation.",
      .inputs = planes,
      .attributes =
          {{"width", kInt, "Of the output, in pixels. Default: the source's."},
           {"height", kInt, "Of the output, in pixels. Default: the source's."},
           Format("format", "Of the input. Default: grey, rgb or rgba, by its channels.", false),
           matrix,
           range,
           Choice("order", "The output's channels.", {"rgb", "bgr", "grey"}),
           {"region", kInts, "The part to use: left, top, width and height. Default: all."},
           Choice("fit", "Crop takes the largest central part that has the output's aspect.",
                  {"stretch", "letterbox", "crop"}),
           Choice("mode", "As OpenCV's INTER_LINEAR and INTER_NEAREST.", {"bilinear", "nearest"}),
           fill,
           {"mean", kFloats, "One, or one for each channel of the output.", false, Floats{0}},
           {"deviation", kFloats, "On the same scale, and in the same order.", false, Floats{1}},
           Choice("units",
                  "Whether pixels are from 0 to 1, or from 0 to 255. Auto takes fractions if no "
                  "mean or deviation is over 1, and levels if each is 8 or more, but for a mean "
                  "of 0 and a deviation of 1; it refuses other numbers.",
                  {"auto", "fractions", "levels"}),
           Choice("layout", "The order of the output's axes.", {"nchw", "nhwc"})},
      .types = {DType::kU8},
      .optional_inputs = 2};
  return {steps::JobOperator(std::move(convert), InferConversion, ConversionJobs),
          steps::JobOperator(std::move(resize), InferResize, ResizeJobs),
          steps::JobOperator(std::move(letterbox), InferResize, ResizeJobs),
          CropOperator(std::move(crop)),
          steps::JobOperator(std::move(preprocess), InferPreprocess, PreprocessJobs)};
}

}  // namespace tensord::ops::image
