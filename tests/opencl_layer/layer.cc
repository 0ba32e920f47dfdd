// An OpenCL layer that makes the real driver behave like another. $TENSORD_TEST_LAYER holds any of:
//   gpu           it claims to be a GPU
//   arm_import    it has cl_arm_import_memory, and enforces that extension's rules. The host's
//                 writes to any part of an import are lost while a kernel has it
//   hidden_copy   CL_MEM_USE_HOST_PTR works on a copy, as on Mali
//   no_unmap      such a buffer cannot be unmapped, as on the Rusticl of Mesa 22
//   small_groups  every kernel allows groups of only 48
//   small_memory  it has 4 KB of local memory, as a PowerVR does
//   idle          no kernel but the probe does anything
//   odd_name      its name has characters of Markdown
//   no_int64      it has the embedded profile and no 64-bit integers, as a Raspberry Pi's GPU does
//   fp16          it has cl_khr_fp16, as far as the kernels use that, by Clang's own type
// Each program that is built is written to the folder $TENSORD_TEST_PROGRAMS, if that is set, after
// a line with its options. The file $TENSORD_TEST_FAULT may name a fault, which lasts until it is
// changed:
//   hold          reductions do not finish building
//   hold_all      nor do the kernels of other operators
//   build         reductions fail to build
//   memory        large buffers cannot be made
//   lost          launches fail
//   late_launch, late_transfer: they are accepted, then fail, and only their events say so
//   hang          waiting for a launch never ends. It makes the file $TENSORD_TEST_FAULT.reached
//   crash, exit, overflow: a launch ends the process
#include <CL/cl_ext.h>
#include <CL/cl_layer.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <regex>
#include <set>
#include <string>
#include <utility>

namespace {

constexpr size_t kSmallGroup = 48;
constexpr cl_ulong kSmallMemory = 4096;
constexpr char kHalfTypes[] = R"(
#if IN_HALF && !defined(cl_khr_fp16)
typedef _Float16 half4 __attribute__((ext_vector_type(4)));
typedef _Float16 half8 __attribute__((ext_vector_type(8)));
#undef convert_float4
#define convert_float4(x) __builtin_convertvector(x, float4)
#define convert_half4(x) __builtin_convertvector(x, half4)
#endif
)";

const cl_icd_dispatch* real = nullptr;
cl_icd_dispatch dispatch = {};
thread_local bool stuck = false;  // Whether this thread has made a launch that hangs.
thread_local std::string last_source;
std::mutex mutex;
struct Import {
  void* host = nullptr;
  size_t size = 0;
  bool is_writable = false;
};
std::map<cl_mem, Import> imported;
// The imports that this thread's next launch takes, and those that its launches have until it
// waits.
thread_local std::set<cl_mem> arguments;
thread_local std::map<cl_mem, Import> on_device;
std::set<cl_mem> on_host_pointer;
std::map<cl_event, cl_command_type> failed;

bool Has(const char* mode) {
  const char* modes = std::getenv("TENSORD_TEST_LAYER");
  return modes != nullptr && std::strstr(modes, mode) != nullptr;
}

bool Suffers(const std::string& fault) {
  const char* path = std::getenv("TENSORD_TEST_FAULT");
  std::string named;
  return path != nullptr && std::ifstream(path) >> named && named == fault;
}

cl_int Answer(const void* value, size_t size, size_t room, void* to, size_t* size_out) {
  if (size_out != nullptr) *size_out = size;
  if (to != nullptr && room < size) return CL_INVALID_VALUE;
  if (to != nullptr) std::memcpy(to, value, size);
  return CL_SUCCESS;
}

cl_int GetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* to,
                     size_t* size_out) {
  constexpr cl_device_type kGpu = CL_DEVICE_TYPE_GPU;
  constexpr char kEmbedded[] = "EMBEDDED_PROFILE";
  constexpr char kOddName[] = "a`b|<c>";
  constexpr cl_device_fp_config kIeee = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
  constexpr char kHalf[] = "cl_khr_fp16";
  constexpr char kExtensions[] =
      "cl_arm_import_memory cl_arm_import_memory_host cl_arm_import_memory_dma_buf";
  if (name == CL_DEVICE_TYPE && Has("gpu")) return Answer(&kGpu, sizeof(kGpu), room, to, size_out);
  if (name == CL_DEVICE_LOCAL_MEM_SIZE && Has("small_memory"))
    return Answer(&kSmallMemory, sizeof(kSmallMemory), room, to, size_out);
  if (name == CL_DEVICE_NAME && Has("odd_name"))
    return Answer(kOddName, sizeof(kOddName), room, to, size_out);
  if (name == CL_DEVICE_PROFILE && Has("no_int64"))
    return Answer(kEmbedded, sizeof(kEmbedded), room, to, size_out);
  if (name == CL_DEVICE_HALF_FP_CONFIG && Has("fp16"))
    return Answer(&kIeee, sizeof(kIeee), room, to, size_out);
  if (name == CL_DEVICE_EXTENSIONS && Has("fp16"))
    return Answer(kHalf, sizeof(kHalf), room, to, size_out);
  if (name == CL_DEVICE_EXTENSIONS && Has("arm_import"))
    return Answer(kExtensions, sizeof(kExtensions), room, to, size_out);
  return real->clGetDeviceInfo(device, name, room, to, size_out);
}

cl_mem ImportMemory(cl_context context, cl_mem_flags flags,
                    const cl_import_properties_arm* properties, void* memory, size_t size,
                    cl_int* code) {
  const bool is_writable = flags != CL_MEM_READ_ONLY;
  if (properties[1] == CL_IMPORT_TYPE_DMA_BUF_ARM) {
    memory = mmap(nullptr, size, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED,
                  *static_cast<int*>(memory), 0);
  }
  if ((reinterpret_cast<size_t>(memory) | size) % sysconf(_SC_PAGESIZE) != 0) std::abort();
  cl_mem buffer = real->clCreateBuffer(context, CL_MEM_READ_WRITE, size, nullptr, code);
  const std::lock_guard lock(mutex);
  imported[buffer] = {memory, size, is_writable};
  return buffer;
}

// As a device with caches of its own may, a launch fetches all of each import, and the wait for it
// writes all of that back.
void FetchImports(cl_command_queue queue) {
  for (cl_mem buffer : std::exchange(arguments, {})) {
    std::unique_lock lock(mutex);
    const Import import = imported.at(buffer);
    lock.unlock();
    if (!on_device.emplace(buffer, import).second) continue;
    real->clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, import.size, import.host, 0, nullptr,
                               nullptr);
  }
}

void WriteBackImports(cl_command_queue queue) {
  for (const auto& [buffer, import] : std::exchange(on_device, {})) {
    if (!import.is_writable) continue;
    real->clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, import.size, import.host, 0, nullptr,
                              nullptr);
  }
}

void* GetExtension(cl_platform_id platform, const char* name) {
  if (Has("arm_import") && std::strcmp(name, "clImportMemoryARM") == 0)
    return reinterpret_cast<void*>(ImportMemory);
  return real->clGetExtensionFunctionAddressForPlatform(platform, name);
}

cl_mem CreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* memory,
                    cl_int* code) {
  if (size > 1 << 20 && Suffers("memory")) {
    if (code != nullptr) *code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return nullptr;
  }
  if (Has("hidden_copy") && (flags & CL_MEM_USE_HOST_PTR) != 0)
    flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
  cl_mem buffer = real->clCreateBuffer(context, flags, size, memory, code);
  const std::lock_guard lock(mutex);
  imported.erase(buffer);
  on_host_pointer.erase(buffer);
  if ((flags & CL_MEM_USE_HOST_PTR) != 0) on_host_pointer.insert(buffer);
  return buffer;
}

// The host may not reach an import through the API.
template <auto kCall, typename... Args>
auto NotOnImports(cl_command_queue queue, cl_mem buffer, Args... args)
    -> decltype((real->*kCall)(queue, buffer, args...)) {
  if (const std::lock_guard lock(mutex); imported.contains(buffer)) std::abort();
  return (real->*kCall)(queue, buffer, args...);
}

cl_int FailLate(cl_command_queue queue, cl_command_type type, cl_event* event) {
  if (event == nullptr) return CL_SUCCESS;
  const cl_int code = real->clEnqueueMarkerWithWaitList(queue, 0, nullptr, event);
  const std::lock_guard lock(mutex);
  failed[*event] = type;
  return code;
}

cl_int GetEventInfo(cl_event event, cl_event_info name, size_t room, void* to, size_t* size_out) {
  constexpr cl_int kFailure = CL_OUT_OF_RESOURCES;
  if (const std::lock_guard lock(mutex); failed.contains(event)) {
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS)
      return Answer(&kFailure, sizeof(kFailure), room, to, size_out);
    if (name == CL_EVENT_COMMAND_TYPE)
      return Answer(&failed[event], sizeof(cl_command_type), room, to, size_out);
  }
  return real->clGetEventInfo(event, name, room, to, size_out);
}

cl_int ReleaseEvent(cl_event event) {
  const std::lock_guard lock(mutex);
  failed.erase(event);
  return real->clReleaseEvent(event);
}

cl_int Unmap(cl_command_queue queue, cl_mem buffer, void* mapped, cl_uint count,
             const cl_event* after, cl_event* event) {
  if (const std::lock_guard lock(mutex); Has("no_unmap") && on_host_pointer.contains(buffer))
    return CL_INVALID_VALUE;
  if (!Suffers("late_transfer"))
    return real->clEnqueueUnmapMemObject(queue, buffer, mapped, count, after, event);
  real->clEnqueueUnmapMemObject(queue, buffer, mapped, count, after, nullptr);
  return FailLate(queue, CL_COMMAND_UNMAP_MEM_OBJECT, event);
}

cl_program CreateProgram(cl_context context, cl_uint count, const char** texts,
                         const size_t* lengths, cl_int* code) {
  if (count != 1 || lengths != nullptr) std::abort();
  last_source = texts[0];
  const bool is_probe = last_source.find("void probe(") != std::string::npos;
  while (!is_probe && Suffers("hold_all")) usleep(1000);
  std::string source = (Has("fp16") ? kHalfTypes : "") + last_source;
  if (Has("idle") && !is_probe) {
    const std::regex kernel("kernel void \\w+\\([^{]*\\{");
    source = std::regex_replace(source, kernel, "$& return;");
  }
  const char* text = source.c_str();
  return real->clCreateProgramWithSource(context, 1, &text, nullptr, code);
}

cl_int BuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                    const char* options, void (*notify)(cl_program, void*), void* data) {
  if (const char* folder = std::getenv("TENSORD_TEST_PROGRAMS")) {
    const std::string text = options + ("\n" + last_source);
    std::ofstream(folder + ("/" + std::to_string(std::hash<std::string>()(text)) + ".cl")) << text;
  }
  const bool reduction = std::strstr(options, "-DKERNEL_") != nullptr;
  while (reduction && Suffers("hold")) usleep(1000);
  if (reduction && Suffers("build")) return CL_BUILD_PROGRAM_FAILURE;
  return real->clBuildProgram(program, count, devices, options, notify, data);
}

cl_int GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                              size_t room, void* to, size_t* size_out) {
  if (name == CL_KERNEL_WORK_GROUP_SIZE && Has("small_groups"))
    return Answer(&kSmallGroup, sizeof(size_t), room, to, size_out);
  return real->clGetKernelWorkGroupInfo(kernel, device, name, room, to, size_out);
}

cl_int Recurse(int64_t depth) {
  volatile cl_int frame[1024] = {};
  return depth == INT64_MAX ? 0 : Recurse(depth + 1) + frame[0];
}

cl_int Launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t* offset,
              const size_t* global, const size_t* local, cl_uint count, const cl_event* after,
              cl_event* event) {
  FetchImports(queue);
  if (Suffers("late_launch")) return FailLate(queue, CL_COMMAND_NDRANGE_KERNEL, event);
  if (Suffers("lost")) return CL_OUT_OF_RESOURCES;
  stuck = stuck || Suffers("hang");
  if (Suffers("overflow")) return Recurse(0);
  if (Suffers("crash")) std::raise(SIGSEGV);
  if (Suffers("exit")) std::exit(3);
  if (Has("small_groups") && local[0] > kSmallGroup) return CL_INVALID_WORK_GROUP_SIZE;
  return real->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count,
                                      after, event);
}

cl_int Finish(cl_command_queue queue) {
  if (stuck) std::ofstream(std::getenv("TENSORD_TEST_FAULT") + std::string(".reached")).put('1');
  while (stuck && Suffers("hang")) usleep(1000);
  stuck = false;
  WriteBackImports(queue);
  return real->clFinish(queue);
}

cl_int SetArgument(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  if (value == nullptr && size > kSmallMemory && Has("small_memory")) return CL_OUT_OF_RESOURCES;
  if (value != nullptr && size == sizeof(cl_mem)) {
    cl_mem buffer = *static_cast<const cl_mem*>(value);
    if (const std::lock_guard lock(mutex); imported.contains(buffer)) arguments.insert(buffer);
  }
  return real->clSetKernelArg(kernel, index, size, value);
}

}  // namespace

extern "C" cl_int clGetLayerInfo(cl_layer_info name, size_t room, void* to, size_t* size_out) {
  constexpr cl_layer_api_version kVersion = CL_LAYER_API_VERSION_100;
  return name == CL_LAYER_API_VERSION ? Answer(&kVersion, sizeof(kVersion), room, to, size_out)
                                      : CL_INVALID_VALUE;
}

extern "C" cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch* target, cl_uint* entries_out,
                              const cl_icd_dispatch** layer) {
  real = target;
  *entries_out = std::min<cl_uint>(entries, sizeof(dispatch) / sizeof(void*));
  std::memcpy(&dispatch, target, *entries_out * sizeof(void*));
  dispatch.clGetDeviceInfo = GetDeviceInfo;
  dispatch.clGetExtensionFunctionAddressForPlatform = GetExtension;
  dispatch.clCreateBuffer = CreateBuffer;
  dispatch.clEnqueueMapBuffer = NotOnImports<&cl_icd_dispatch::clEnqueueMapBuffer>;
  dispatch.clEnqueueReadBuffer = NotOnImports<&cl_icd_dispatch::clEnqueueReadBuffer>;
  dispatch.clEnqueueWriteBuffer = NotOnImports<&cl_icd_dispatch::clEnqueueWriteBuffer>;
  dispatch.clCreateProgramWithSource = CreateProgram;
  dispatch.clBuildProgram = BuildProgram;
  dispatch.clGetKernelWorkGroupInfo = GetKernelWorkGroupInfo;
  dispatch.clEnqueueNDRangeKernel = Launch;
  dispatch.clEnqueueUnmapMemObject = Unmap;
  dispatch.clGetEventInfo = GetEventInfo;
  dispatch.clReleaseEvent = ReleaseEvent;
  dispatch.clFinish = Finish;
  dispatch.clSetKernelArg = SetArgument;
  *layer = &dispatch;
  return CL_SUCCESS;
}
