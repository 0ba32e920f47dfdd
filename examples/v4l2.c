// Classifies a V4L2 camera's frames without copying them: the daemon reads the driver's own
// buffers. The camera must offer YUYV, and the model must take f32[1, 3, SIDE, SIDE] with values
// from 0 to 1.
//
//   v4l2 /dev/video0 MODEL_FILE FRAMES
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <tensord/c.h>
#include <unistd.h>

enum { kMostBuffers = 8, kCapture = V4L2_BUF_TYPE_VIDEO_CAPTURE };

static tensord_error_t* error;

static void Check(int is_ok, const char* step) {
  if (is_ok) return;
  if (error == NULL) perror(step);
  if (error != NULL) fprintf(stderr, "%s: %s\n", step, tensord_error_message(error));
  exit(1);
}

// A tensor for one of the camera's buffers, whose rows may be padded.
static tensord_tensor_t* ImportFrame(int camera, unsigned index, struct v4l2_pix_format format) {
  struct v4l2_exportbuffer buffer = {.type = kCapture, .index = index, .flags = O_CLOEXEC};
  Check(ioctl(camera, VIDIOC_EXPBUF, &buffer) == 0, "exporting a buffer");
  tensord_tensor_t* bytes = tensord_tensor_import(buffer.fd, &error);
  Check(bytes != NULL, "importing a buffer");
  close(buffer.fd);
  const int64_t shape[] = {format.height, format.width, 2};
  const int64_t strides[] = {format.bytesperline, 2, 1};
  tensord_tensor_t* frame = tensord_tensor_view(bytes, 0, tensord_u8, shape, strides, 3, &error);
  Check(frame != NULL, "describing a frame");
  tensord_tensor_destroy(bytes);
  return frame;
}

int main(int argc, char** argv) {
  if (argc != 4) return fputs("usage: v4l2 DEVICE MODEL_FILE FRAMES\n", stderr), 2;
  tensord_client_t* client = tensord_connect(NULL, &error);
  Check(client != NULL, "connecting");
  tensord_model_t* model = tensord_model_load(client, argv[2], tensord_f32, &error);
  Check(model != NULL, "loading the model");
  const tensord_port_t* port = tensord_model_input(model, 0);
  if (port == NULL || tensord_port_rank(port) != 4) return fputs("it takes no image\n", stderr), 1;
  tensord_operator_t* preprocess = tensord_operator_create(client, "preprocess");
  tensord_operator_set_string(preprocess, "format", "yuyv");
  tensord_operator_set_int(preprocess, "height", tensord_port_shape(port)[2]);
  tensord_operator_set_int(preprocess, "width", tensord_port_shape(port)[3]);

  const int camera = open(argv[1], O_RDWR | O_CLOEXEC);
  Check(camera >= 0, argv[1]);
  struct v4l2_format format = {
      .type = kCapture, .fmt.pix = {.width = 640, .height = 480, .pixelformat = V4L2_PIX_FMT_YUYV}};
  Check(ioctl(camera, VIDIOC_S_FMT, &format) == 0, "choosing a format");
  if (format.fmt.pix.pixelformat != V4L2_PIX_FMT_YUYV) return fputs("no YUYV\n", stderr), 1;
  struct v4l2_requestbuffers asked = {.count = 4, .type = kCapture, .memory = V4L2_MEMORY_MMAP};
  Check(ioctl(camera, VIDIOC_REQBUFS, &asked) == 0, "asking for buffers");
  tensord_tensor_t* frames[kMostBuffers] = {NULL};
  for (unsigned i = 0; i < asked.count && i < kMostBuffers; ++i) {
    frames[i] = ImportFrame(camera, i, format.fmt.pix);
    struct v4l2_buffer buffer = {.index = i, .type = kCapture, .memory = V4L2_MEMORY_MMAP};
    Check(ioctl(camera, VIDIOC_QBUF, &buffer) == 0, "queuing a buffer");
  }
  Check(ioctl(camera, VIDIOC_STREAMON, &asked.type) == 0, "starting the camera");

  // The first frame's runs allocate these, and the later ones reuse them.
  tensord_tensor_t* image = NULL;
  tensord_tensor_t* scores = NULL;
  for (long left = strtol(argv[3], NULL, 10); left > 0; --left) {
    struct v4l2_buffer buffer = {.type = kCapture, .memory = V4L2_MEMORY_MMAP};
    Check(ioctl(camera, VIDIOC_DQBUF, &buffer) == 0, "waiting for a frame");
    Check(tensord_operator_run(preprocess, NULL, &frames[buffer.index], 1, &image, 1, &error),
          "preprocessing");
    Check(ioctl(camera, VIDIOC_QBUF, &buffer) == 0, "queuing a buffer");
    Check(tensord_model_run(model, NULL, &image, 1, &scores, 1, &error), "running the model");
    const float* values = tensord_tensor_data(scores);
    size_t best = 0;
    for (size_t i = 0; i < tensord_tensor_size(scores) / sizeof(float); ++i)
      best = values[i] > values[best] ? i : best;
    printf("class %zu: %.3f\n", best, values[best]);
  }
  return 0;
}
