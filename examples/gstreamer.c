// A GStreamer element that runs a model on each frame, and passes the frame on as it is. The daemon
// reads a frame that is in dma-bufs where it lies; any other is copied once. The model's first
// input must be f32[1, 3, HEIGHT, WIDTH], and gets values from 0 to 1.
//
//   flags=$(pkg-config --cflags --libs tensord gstreamer-video-1.0 gstreamer-allocators-1.0)
//   cc -shared -fPIC gstreamer.c -o libgsttensord.so $flags
//   GST_PLUGIN_PATH=. gst-launch-1.0 -m v4l2src io-mode=dmabuf ! tensord model=net.onnx ! fakesink
//
// For each frame it posts an element message named "tensord", with the frame's `pts`, the bytes of
// each output as `output0` and so on, and the `class` and `score` of the first output's greatest
// value.
#include <gst/allocators/allocators.h>
#include <gst/video/gstvideofilter.h>
#include <tensord/c.h>

#define PACKAGE "tensord"

G_DECLARE_FINAL_TYPE(GstTensord, gst_tensord, GST, TENSORD, GstVideoFilter)
struct _GstTensord {
  GstVideoFilter parent;
  char* source;  // The property `model`.
  tensord_error_t* error;
  tensord_client_t* client;
  tensord_model_t* model;
  tensord_operator_t* preprocess;
  tensord_tensor_t* image;
};
G_DEFINE_TYPE(GstTensord, gst_tensord, GST_TYPE_VIDEO_FILTER)

enum { kModelProperty = 1 };
#define CAPS GST_VIDEO_CAPS_MAKE("{NV12, NV21, I420, YUY2, UYVY, RGB, BGR, RGBA, BGRA, RGBx, BGRx}")

static const char* FormatName(GstVideoFormat format) {
  switch (format) {
    case GST_VIDEO_FORMAT_NV12:
      return "nv12";
    case GST_VIDEO_FORMAT_NV21:
      return "nv21";
    case GST_VIDEO_FORMAT_I420:
      return "iyuv";
    case GST_VIDEO_FORMAT_YUY2:
      return "yuyv";
    case GST_VIDEO_FORMAT_UYVY:
      return "uyvy";
    case GST_VIDEO_FORMAT_RGB:
      return "rgb";
    case GST_VIDEO_FORMAT_BGR:
      return "bgr";
    case GST_VIDEO_FORMAT_RGBA:
    case GST_VIDEO_FORMAT_RGBx:
      return "rgba";
    default:
      return "bgra";
  }
}

// With no `message`, it reports the library's error.
static gboolean Fail(GstTensord* self, const char* message) {
  if (message == NULL) message = tensord_error_message(self->error);
  GST_ELEMENT_ERROR(self, LIBRARY, FAILED, ("%s", message), (NULL));
  return FALSE;
}

static gboolean Stop(GstBaseTransform* base) {
  GstTensord* self = GST_TENSORD(base);
  g_clear_pointer(&self->image, tensord_tensor_destroy);
  g_clear_pointer(&self->preprocess, tensord_operator_destroy);
  g_clear_pointer(&self->model, tensord_model_destroy);
  g_clear_pointer(&self->client, tensord_client_destroy);
  g_clear_pointer(&self->error, tensord_error_destroy);
  return TRUE;
}

static gboolean Start(GstBaseTransform* base) {
  GstTensord* self = GST_TENSORD(base);
  Stop(base);
  if (self->source == NULL) return Fail(self, "the property model is not set");
  self->client = tensord_connect(NULL, &self->error);
  if (self->client == NULL) return Fail(self, NULL);
  self->model = g_str_has_prefix(self->source, "model:")
                    ? tensord_model_find(self->client, self->source + 6, &self->error)
                    : tensord_model_load(self->client, self->source, tensord_f32, &self->error);
  if (self->model == NULL) return Fail(self, NULL);
  const tensord_port_t* port = tensord_model_input(self->model, 0);
  if (port == NULL || tensord_port_rank(port) != 4) return Fail(self, "the model takes no image");
  self->preprocess = tensord_operator_create(self->client, "preprocess");
  const int64_t* shape = tensord_port_shape(port);
  if (shape[2] > 0) tensord_operator_set_int(self->preprocess, "height", shape[2]);
  if (shape[3] > 0) tensord_operator_set_int(self->preprocess, "width", shape[3]);
  return TRUE;
}

static gboolean SetInfo(GstVideoFilter* filter, GstCaps* in, GstVideoInfo* info, GstCaps* out,
                        GstVideoInfo* out_info) {
  g_clear_pointer(&GST_TENSORD(filter)->image, tensord_tensor_destroy);
  tensord_operator_t* preprocess = GST_TENSORD(filter)->preprocess;
  const GstVideoColorimetry colours = info->colorimetry;
  tensord_operator_set_string(preprocess, "format", FormatName(GST_VIDEO_INFO_FORMAT(info)));
  tensord_operator_set_string(preprocess, "matrix",
                              colours.matrix == GST_VIDEO_COLOR_MATRIX_BT709 ? "bt709" : "bt601");
  tensord_operator_set_string(preprocess, "range",
                              colours.range == GST_VIDEO_COLOR_RANGE_0_255 ? "full" : "limited");
  return TRUE;
}

// A memory keeps its import, so each of a camera's buffers is registered once.
static tensord_tensor_t* ImportOnce(GstTensord* self, GstMemory* memory) {
  static GMutex mutex;  // After a tee, two elements may get the same memory.
  const GQuark key = g_quark_from_static_string("tensord-import");
  GstMiniObject* owner = GST_MINI_OBJECT(memory->parent != NULL ? memory->parent : memory);
  g_mutex_lock(&mutex);
  tensord_tensor_t* whole = gst_mini_object_get_qdata(owner, key);
  if (whole == NULL) {
    whole = tensord_tensor_import(gst_dmabuf_memory_get_fd(memory), &self->error);
    gst_mini_object_set_qdata(owner, key, whole, (GDestroyNotify)tensord_tensor_destroy);
  }
  g_mutex_unlock(&mutex);
  return whole;
}

// Unless the plane is in a dma-buf, this maps `frame` if that has not been done.
static tensord_tensor_t* PlaneOf(GstTensord* self, GstBuffer* buffer, int plane,
                                 GstVideoFrame* frame) {
  GstVideoInfo* info = &self->parent.in_info;
  const GstVideoMeta* meta = gst_buffer_get_video_meta(buffer);
  // In these formats, a plane has the size of the component with its number.
  const int64_t channels = GST_VIDEO_INFO_COMP_PSTRIDE(info, plane);
  int64_t shape[] = {GST_VIDEO_INFO_COMP_HEIGHT(info, plane),
                     GST_VIDEO_INFO_COMP_WIDTH(info, plane), channels};
  if (plane == 0 && channels == 2) shape[1] &= ~1;  // Such pixels come in pairs.
  const int64_t strides[] = {(meta != NULL ? meta->stride : info->stride)[plane], channels, 1};
  const size_t rank = channels > 1 ? 3 : 2;
  const gsize offset = (meta != NULL ? meta->offset : info->offset)[plane];
  guint index = 0;
  guint count = 0;
  gsize skip = 0;
  if (gst_buffer_find_memory(buffer, offset, 1, &index, &count, &skip)) {
    GstMemory* memory = gst_buffer_peek_memory(buffer, index);
    if (gst_is_dmabuf_memory(memory)) {
      const tensord_tensor_t* whole = ImportOnce(self, memory);
      if (whole == NULL) return Fail(self, NULL), NULL;
      tensord_tensor_t* view = tensord_tensor_view(whole, memory->offset + skip, tensord_u8, shape,
                                                   strides, rank, &self->error);
      if (view == NULL) Fail(self, NULL);
      return view;
    }
  }
  if (frame->buffer == NULL && !gst_video_frame_map(frame, info, buffer, GST_MAP_READ))
    return Fail(self, "the frame cannot be read"), NULL;
  return tensord_tensor_borrow(frame->data[plane], tensord_u8, shape, strides, rank, &self->error);
}

static void Post(GstTensord* self, GstClockTime pts, tensord_tensor_t** outputs, size_t count) {
  GstStructure* fields = gst_structure_new("tensord", "pts", G_TYPE_UINT64, pts, NULL);
  const size_t length = tensord_tensor_size(outputs[0]) / sizeof(float);
  if (tensord_tensor_dtype(outputs[0]) == tensord_f32 && length > 0) {
    const float* scores = tensord_tensor_data(outputs[0]);
    guint best = 0;
    for (guint i = 0; i < length; ++i) best = scores[i] > scores[best] ? i : best;
    gst_structure_set(fields, "class", G_TYPE_UINT, best, "score", G_TYPE_DOUBLE, scores[best],
                      NULL);
  }
  for (size_t i = 0; i < count; ++i) {
    g_autofree char* name = g_strdup_printf("output%zu", i);
    g_autoptr(GBytes) bytes =
        g_bytes_new(tensord_tensor_data(outputs[i]), tensord_tensor_size(outputs[i]));
    gst_structure_set(fields, name, G_TYPE_BYTES, bytes, NULL);
    tensord_tensor_destroy(outputs[i]);
  }
  gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), fields));
}

static GstFlowReturn Transform(GstBaseTransform* base, GstBuffer* buffer) {
  GstTensord* self = GST_TENSORD(base);
  if (!self->parent.negotiated) return GST_FLOW_NOT_NEGOTIATED;
  GstVideoFrame frame = {0};
  tensord_tensor_t* planes[GST_VIDEO_MAX_PLANES] = {NULL};
  const int num_planes = GST_VIDEO_INFO_N_PLANES(&self->parent.in_info);
  const size_t count = tensord_model_num_outputs(self->model);
  g_autofree tensord_tensor_t** outputs = g_new0(tensord_tensor_t*, count);
  gboolean is_ok = TRUE;
  for (int i = 0; is_ok && i < num_planes; ++i)
    is_ok = (planes[i] = PlaneOf(self, buffer, i, &frame)) != NULL;
  if (is_ok &&
      !(tensord_operator_run(self->preprocess, NULL, planes, num_planes, &self->image, 1,
                             &self->error) &&
        tensord_model_run(self->model, NULL, &self->image, 1, outputs, count, &self->error)))
    is_ok = Fail(self, NULL);
  for (int i = 0; i < num_planes; ++i) tensord_tensor_destroy(planes[i]);
  if (frame.buffer != NULL) gst_video_frame_unmap(&frame);
  if (is_ok) Post(self, GST_BUFFER_PTS(buffer), outputs, count);
  return is_ok ? GST_FLOW_OK : GST_FLOW_ERROR;
}

// The base class skips frames that pass through unless it has this. Transform takes its place,
// since the base class would map each frame for it.
static GstFlowReturn TransformFrame(GstVideoFilter* filter, GstVideoFrame* frame) {
  return GST_FLOW_ERROR;
}

static void SetProperty(GObject* object, guint id, const GValue* value, GParamSpec* spec) {
  g_free(GST_TENSORD(object)->source);
  GST_TENSORD(object)->source = g_value_dup_string(value);
}

static void GetProperty(GObject* object, guint id, GValue* value, GParamSpec* spec) {
  g_value_set_string(value, GST_TENSORD(object)->source);
}

static void Finalize(GObject* object) {
  Stop(GST_BASE_TRANSFORM(object));
  g_free(GST_TENSORD(object)->source);
  G_OBJECT_CLASS(gst_tensord_parent_class)->finalize(object);
}

static void gst_tensord_init(GstTensord* self) {
  gst_base_transform_set_passthrough(GST_BASE_TRANSFORM(self), TRUE);
}

static void gst_tensord_class_init(GstTensordClass* type) {
  GObjectClass* object = G_OBJECT_CLASS(type);
  object->set_property = SetProperty;
  object->get_property = GetProperty;
  object->finalize = Finalize;
  g_object_class_install_property(
      object, kModelProperty,
      g_param_spec_string("model", "Model", "An ONNX or a TFLite file, or model:NAME", NULL,
                          G_PARAM_READWRITE));
  GstElementClass* element = GST_ELEMENT_CLASS(type);
  gst_element_class_set_static_metadata(element, "tensord", "Filter/Analyzer/Video",
                                        "Runs a model on each frame", "tensord");
  g_autoptr(GstCaps) caps = gst_caps_from_string(CAPS);
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
  GstBaseTransformClass* transform = GST_BASE_TRANSFORM_CLASS(type);
  transform->start = Start;
  transform->stop = Stop;
  transform->transform = NULL;
  transform->transform_ip = Transform;
  GST_VIDEO_FILTER_CLASS(type)->set_info = SetInfo;
  GST_VIDEO_FILTER_CLASS(type)->transform_frame_ip = TransformFrame;
}

static gboolean Register(GstPlugin* plugin) {
  return gst_element_register(plugin, "tensord", GST_RANK_NONE, gst_tensord_get_type());
}

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, tensord, "Runs models in tensord", Register,
                  "1", "MIT/X11", PACKAGE, "tensord")
