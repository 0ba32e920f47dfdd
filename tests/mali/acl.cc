// Has Arm Compute Library choose and compile its own OpenCL kernels for one layer of 28 x 28 x 128.
//
//   acl conv|pointwise|depthwise f32|f16|i8
//
// run.sh builds it against that library's own sysroot; elsewhere it is empty.
#if __has_include(<arm_compute/runtime/CL/CLFunctions.h>)
#include <arm_compute/runtime/CL/CLFunctions.h>
#include <arm_compute/runtime/CL/CLScheduler.h>

#include <string>

int main(int /*count*/, char** arguments) {
  using namespace arm_compute;
  const std::string layer = arguments[1];
  const std::string type = arguments[2];
  const DataType data = type == "f32"   ? DataType::F32
                        : type == "f16" ? DataType::F16
                                        : DataType::QASYMM8_SIGNED;
  const auto describe = [](CLTensor& tensor, const TensorShape& shape, DataType of) {
    TensorInfo info(shape, 1, of, QuantizationInfo(0.05F, 0));
    tensor.allocator()->init(info.set_data_layout(DataLayout::NHWC));
  };
  // It refuses a driver with no non-uniform work-groups, as Rusticl is. Nothing is launched here.
  opencl_is_available();
  auto& query = CLSymbols::get().clGetDeviceInfo_ptr;
  query = [real = query](cl_device_id device, cl_device_info name, size_t room, void* to,
                         size_t* size) {
    const cl_int code = real(device, name, room, to, size);
    if (name == CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT && to != nullptr)
      *static_cast<cl_bool*>(to) = CL_TRUE;
    return code;
  };
  CLScheduler::get().default_init();
  const unsigned side = layer == "pointwise" ? 1 : 3;
  CLTensor x, weights, bias, y;
  describe(x, {128, 28, 28}, data);
  describe(y, {128, 28, 28}, data);
  describe(bias, TensorShape(128), type == "i8" ? DataType::S32 : data);
  const PadStrideInfo geometry(1, 1, side / 2, side / 2);
  if (layer == "depthwise") {
    describe(weights, {128, side, side}, data);
    CLDepthwiseConvolutionLayer().configure(&x, &weights, &bias, &y, geometry);
  } else {
    describe(weights, {128, side, side, 128}, data);
    CLConvolutionLayer().configure(&x, &weights, &bias, &y, geometry);
  }
}
#endif
