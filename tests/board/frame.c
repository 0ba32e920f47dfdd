// Puts a frame in a dma-buf, with padded rows and at an offset, runs a model on it, and compares
// the scores with the reference's. It prints a line, and holds the buffer until it reads one.
//
//   frame MODEL_FILE|model:NAME RGB_FILE SCORES_FILE
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <tensord/c.h>
#include <unistd.h>

// The side is as in reference.py.
enum { kSide = 64, kStride = 256, kOffset = 4160, kBytes = 32768 };

static tensord_error_t* error;

static void Check(int is_ok, const char* step) {
  if (is_ok) return;
  printf("%s: %s\n", step, error != NULL ? tensord_error_message(error) : "failed");
  exit(1);
}

static tensord_tensor_t* ReadFrame(const char* path) {
  const int file = open(path, O_RDONLY);
  const int memory = memfd_create("frame", MFD_ALLOW_SEALING);
  Check(ftruncate(memory, kBytes) == 0 && fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0, "memfd");
  char* pages = mmap(NULL, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  for (int row = 0; row < kSide; ++row)
    Check(read(file, pages + kOffset + row * kStride, 3 * kSide) == 3 * kSide, path);
  struct udmabuf_create request = {.memfd = memory, .size = kBytes};
  const int buffer = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &request);
  Check(buffer >= 0, "udmabuf");
  tensord_tensor_t* bytes = tensord_tensor_import(buffer, &error);
  Check(bytes != NULL, "importing");
  const int64_t shape[] = {kSide, kSide, 3};
  const int64_t strides[] = {kStride, 3, 1};
  return tensord_tensor_view(bytes, kOffset, tensord_u8, shape, strides, 3, &error);
}

int main(int argc, char** argv) {
  Check(argc == 4, "usage");
  tensord_client_t* client = tensord_connect(NULL, &error);
  Check(client != NULL, "connecting");
  tensord_model_t* model = strncmp(argv[1], "model:", 6) == 0
                               ? tensord_model_find(client, argv[1] + 6, &error)
                               : tensord_model_load(client, argv[1], tensord_f32, &error);
  Check(model != NULL, "loading");
  tensord_tensor_t* frame = ReadFrame(argv[2]);
  tensord_tensor_t* image = NULL;
  tensord_tensor_t* scores = NULL;
  tensord_operator_t* preprocess = tensord_operator_create(client, "preprocess");
  tensord_operator_set_floats(preprocess, "mean", &(double){0.5}, 1);
  tensord_operator_set_floats(preprocess, "deviation", &(double){0.25}, 1);
  Check(frame != NULL && tensord_operator_run(preprocess, NULL, &frame, 1, &image, 1, &error) &&
            tensord_model_run(model, NULL, &image, 1, &scores, 1, &error),
        "running");

  const size_t size = tensord_tensor_size(scores);
  const float* got = tensord_tensor_data(scores);
  float* wanted = malloc(size + 1);
  Check(read(open(argv[3], O_RDONLY), wanted, size + 1) == (ssize_t)size, argv[3]);
  float greatest = 0;
  float worst = 0;
  for (size_t i = 0; i < size / sizeof(float); ++i) {
    Check(isfinite(got[i]), "a score");
    if (fabsf(wanted[i]) > greatest) greatest = fabsf(wanted[i]);
    if (fabsf(got[i] - wanted[i]) > worst) worst = fabsf(got[i] - wanted[i]);
  }
  printf("%s, off by %.3f of the greatest score\n", worst <= 0.05 * greatest ? "right" : "wrong",
         worst / greatest);
  fflush(stdout);
  return getchar() == EOF;
}
