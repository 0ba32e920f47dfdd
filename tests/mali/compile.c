// Builds OpenCL programs on the first device, and creates their kernels, so that a driver prints
// what its compiler made of them. Each argument is a file: a line of build options, then the
// source.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

static char text[1 << 20];

// These take the place of libdrm's. The shim has no fences, and Mesa waits on one when it uploads a
// program's tables.
int drmSyncobjExportSyncFile(int device, unsigned handle, int* fence) {
  *fence = eventfd(1, 0);
  return 0;
}
int drmSyncobjImportSyncFile(int device, unsigned handle, int fence) { return 0; }

static int Build(cl_context context, cl_device_id device, const char* path) {
  FILE* file = fopen(path, "r");
  if (file == NULL) return 0;
  text[fread(text, 1, sizeof(text) - 1, file)] = 0;
  fclose(file);
  char* newline = strchr(text, '\n');
  if (newline == NULL) return 0;
  *newline = 0;
  const char* source = newline + 1;
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 1, &device, text, NULL, NULL) != CL_SUCCESS) {
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof(text), text, NULL);
    puts(text);
    return 0;
  }
  cl_kernel kernels[16];
  return clCreateKernelsInProgram(program, 16, kernels, NULL) == CL_SUCCESS;
}

int main(int count, char** paths) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  clGetPlatformIDs(1, &platform, NULL);
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) return 2;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int i = 1; i < count; ++i) {
    printf("== program %s\n", paths[i]);
    puts(Build(context, device, paths[i]) ? "== built" : "== failed");
  }
  return 0;
}
