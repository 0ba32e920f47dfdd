// The entry points of the plug-in execution provider for ONNX Runtime: its factory, and the
// provider of each session. ONNX Runtime calls them from any thread. No exception leaves them.
#include <algorithm>
#include <cstring>
#include <map>
#include <span>

#include "tensord/c.h"
#include "tools/onnxruntime/fused_node.h"
#include "tools/onnxruntime/ort_api.h"
#include "tools/onnxruntime/partitions.h"

namespace tensord::provider {
namespace {

constexpr const char* kName = "TensordExecutionProvider";

template <typename Call>
OrtStatus* Guarded(const Call& call) noexcept {
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_FAIL, error.what());
  }
}

// A provider option, which ONNX Runtime keeps among the session's. Empty if it is absent.
std::string OptionOf(const OrtSessionOptions* options, const std::string& name) {
  const std::string key = "ep.tensordexecutionprovider." + name;
  if (Get(api->HasSessionConfigEntry, options, key.c_str()) == 0) return "";
  size_t size = Get(api->GetSessionConfigEntry, options, key.c_str(), nullptr);
  std::vector<char> text(size + 1);
  Check(api->GetSessionConfigEntry(options, key.c_str(), text.data(), &size));
  return text.data();
}

// The place of the option's value among `choices`, of which the first is the default.
int ChoiceOf(const OrtSessionOptions* options, const std::string& name,
             const std::vector<std::string>& choices) {
  const std::string value = OptionOf(options, name);
  const auto found = value.empty() ? choices.begin() : std::ranges::find(choices, value);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string message = "tensord: the option " + name + " is '" + value + "'; it must be one of";
  for (const std::string& choice : choices) message += " '" + choice + "'";
  throw std::runtime_error(message);
}

struct Kernel : OrtNodeComputeInfo {
  explicit Kernel(FusedNode fused) : OrtNodeComputeInfo{kOrtVersion}, node(std::move(fused)) {
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return Guarded([&] { static_cast<Kernel*>(self)->node.Run(context); });
    };
  }

  const FusedNode node;
};

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* options, const OrtLogger* logger)
      : OrtEp{kOrtVersion},
        logger_(logger),
        precision_(tensord_f32 + ChoiceOf(options, "precision", {"f32", "f16"})) {
    tensord_options_set_device(options_.get(), ChoiceOf(options, "device", {"auto", "cpu", "gpu"}));
    tensord_options_set_priority(
        options_.get(), ChoiceOf(options, "priority", {"normal", "realtime", "background"}));
    tensord_error_t* error = nullptr;
    client_.reset(tensord_connect(OptionOf(options, "target").c_str(), &error));
    Check(error);

    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
      return Guarded([&] { static_cast<Provider*>(self)->Claim(graph, info); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** kernels, OrtNode**) noexcept {
      return Guarded([&] {
        for (size_t i = 0; i < count; ++i)
          kernels[i] = static_cast<Provider*>(self)->MakeKernel(graphs[i], fused[i]);
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<Kernel*>(kernels[i]);
    };
  }

 private:
  // Identifies a partition, in the graph and in the view of it that is compiled.
  static size_t LeastId(std::span<const OrtNode* const> nodes) {
    size_t least = SIZE_MAX;
    for (const OrtNode* node : nodes) least = std::min(least, Get(api->Node_GetId, node));
    return least;
  }

  void Claim(const OrtGraph* graph, OrtEpGraphSupportInfo* info) {
    // A branch or a loop is taken whole, or not at all. Its body is offered first.
    if (Get(api->Graph_GetParentNode, graph) != nullptr) return;
    const Partitions partitions = FindPartitions(graph, client_.get(), precision_);
    models_.clear();
    const OrtNodeFusionOptions fusion = {kOrtVersion, /*drop_constant_initializers=*/true};
    for (const auto& [nodes, model] : partitions.taken) {
      Check(api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(info, nodes.data(), nodes.size(),
                                                               &fusion));
      models_[LeastId(nodes)] = model;
    }
    for (const std::string& refusal : partitions.refusals) {
      Check(api->Logger_LogMessage(logger_, ORT_LOGGING_LEVEL_INFO,
                                   ("tensord leaves " + refusal).c_str(), "tensord", 0, "Claim"));
    }
  }

  Kernel* MakeKernel(const OrtGraph* view, const OrtNode* fused) {
    const size_t id = LeastId(List(api->Graph_GetNumNodes, api->Graph_GetNodes, view));
    return new Kernel(FusedNode(fused, models_.at(id), options_));
  }

  const OrtLogger* const logger_;
  const int precision_;
  const std::shared_ptr<tensord_options_t> options_{tensord_options_create(),
                                                    tensord_options_destroy};
  Owned<tensord_client_t> client_{nullptr, tensord_client_destroy};
  std::map<size_t, std::shared_ptr<const tensord_model_t>> models_;
};

// The daemon appears as a provider for the CPU, since tensors come and go in the CPU's memory.
OrtStatus* ListDevices(OrtEpFactory* factory, const OrtHardwareDevice* const* hardware,
                       size_t count, OrtEpDevice** devices, size_t room, size_t* made) noexcept {
  *made = 0;
  for (const OrtHardwareDevice* each : std::span(hardware, count)) {
    if (room == 0 || api->HardwareDevice_Type(each) != OrtHardwareDeviceType_CPU) continue;
    return Guarded([&] {
      devices[0] = Get(api->GetEpApi()->CreateEpDevice, factory, each, nullptr, nullptr);
      *made = 1;
    });
  }
  return nullptr;
}

OrtEpFactory* NewFactory() {
  auto* factory = new OrtEpFactory{kOrtVersion};
  factory->GetName = [](const OrtEpFactory*) noexcept { return kName; };
  factory->GetVendor = [](const OrtEpFactory*) noexcept { return "tensord"; };
  factory->GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory->GetVersion = [](const OrtEpFactory*) noexcept { return TENSORD_VERSION; };
  factory->GetSupportedDevices = ListDevices;
  factory->CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                         const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* options,
                         const OrtLogger* logger, OrtEp** provider) noexcept {
    return Guarded([&] { *provider = new Provider(options, logger); });
  };
  factory->ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory->CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** none) noexcept {
    return Guarded([&] { *none = nullptr; });
  };
  factory->IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* /*registration_name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, size_t room, size_t* made) {
  api = base->GetApi(kOrtVersion);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "tensord needs ONNX Runtime 1.24 or later");
  fuses_subgraphs = strverscmp(base->GetVersionString(), "1.27") >= 0;
  return Guarded([&] {
    *made = std::min<size_t>(room, 1);
    if (room > 0) factories[0] = NewFactory();
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}

}  // namespace tensord::provider
