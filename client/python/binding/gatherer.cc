#include "client/python/binding/gatherer.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace recmeter::client {
namespace {

constexpr const char* kPtx =
#if __has_include("gather_ptx.inc")
#include "gather_ptx.inc"
#else
    nullptr
#endif
    ;

constexpr int64_t kMostBlocks = 96;  // Enough writes in flight to fill the bus.
constexpr int64_t kWideBytes = 16;

// A function of the driver, which returns 0 or an error's number.
template <typename... Arguments>
class DriverCall {
 public:
  explicit DriverCall(const char* name) {
    void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (library != nullptr) function_ = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  }

  int operator()(Arguments... arguments) const { return function_ == nullptr ? -1 : function_(arguments...); }

 private:
  int (*function_)(Arguments...) = nullptr;
};

struct Driver {
  DriverCall<int*, int> get_device{"cuDeviceGet"};
  DriverCall<uint64_t*, int> get_uuid{"cuDeviceGetUuid_v2"};
  DriverCall<void**, int> retain_context{"cuDevicePrimaryCtxRetain"};
  DriverCall<void*> push_context{"cuCtxPushCurrent_v2"};
  DriverCall<void**> pop_context{"cuCtxPopCurrent_v2"};
  DriverCall<uint64_t*, void*, unsigned> get_address{"cuMemHostGetDevicePointer_v2"};
  DriverCall<void**, const char*> load_module{"cuModuleLoadData"};
  DriverCall<void**, void*, const char*> get_function{"cuModuleGetFunction"};
  DriverCall<void*, int*> is_capturing{"cuStreamIsCapturing"};
  DriverCall<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**> launch{
      "cuLaunchKernel"};
};

const Driver& TheDriver() {
  static const Driver driver;
  return driver;
}

// A table without gaps is one row, and moves in wide elements if its ends allow.
GatherArray Simplified(GatherArray array) {
  const int64_t bytes = array.elements * array.element_bytes;
  const bool is_dense =
      array.element_stride_bytes == array.element_bytes &&
      (array.elements == array.row_elements || array.row_stride_bytes == array.row_elements * array.element_bytes);
  if (!is_dense) return array;
  if ((static_cast<int64_t>(array.source) | array.target | bytes) % kWideBytes == 0) {
    array.element_bytes = array.element_stride_bytes = kWideBytes;
  }
  array.elements = array.row_elements = bytes / array.element_bytes;
  return array;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Gatherer>> Gatherer::Create(const ring::Ring& ring, int gpu) {
  if (kPtx == nullptr) return absl::UnimplementedError("recmeter was built without nvcc");
  const Driver& driver = TheDriver();
  std::unique_ptr<Gatherer> gatherer(new Gatherer());
  int device = 0;
  int error = driver.get_device(&device, gpu);
  if (error == 0) error = driver.retain_context(&gatherer->context_, device);
  if (error == 0) error = driver.push_context(gatherer->context_);
  if (error == 0) {
    // The module stays loaded, since unloading it would wait for the GPU.
    void* module = nullptr;
    error = driver.get_address(&gatherer->ring_address_, ring.data(), 0);
    if (error == 0) error = driver.load_module(&module, kPtx);
    if (error == 0) error = driver.get_function(&gatherer->function_, module, "recmeter_gather");
    driver.pop_context(&module);
  }
  if (error != 0) return absl::UnavailableError(absl::StrCat("CUDA driver error ", error));
  if (std::array<uint64_t, 2> uuid{}; driver.get_uuid(uuid.data(), device) == 0) {
    std::ranges::copy(uuid, ring.header().gpu.begin());
  }
  return gatherer;
}

bool Gatherer::Enqueue(int64_t offset, std::span<const GatherArray> arrays, const uint64_t* sources, void* stream) {
  const Driver& driver = TheDriver();
  const uint32_t counter = counters_.try_emplace(stream, counters_.size()).first->second;
  if (counter >= kGatherCounters || driver.push_context(context_) != 0) return false;
  int capture = 0;  // CUDA cannot capture the default stream.
  bool is_queued = stream == nullptr || (driver.is_capturing(stream, &capture) == 0 && capture == 0);
  GatherArguments arguments;  // NOLINT(cppcoreguidelines-pro-type-member-init): the kernel reads only what is set.
  arguments.record = ring_address_ + offset;
  arguments.counter = counter;
  for (size_t first = 0; is_queued && first < arrays.size(); first += kGatherArrays) {
    const size_t count = std::min<size_t>(kGatherArrays, arrays.size() - first);
    arguments.lands = first + count == arrays.size() ? 1 : 0;
    is_queued = Launch(arguments, arrays.subspan(first, count), sources + first, stream);
  }
  void* popped = nullptr;
  driver.pop_context(&popped);
  return is_queued;
}

bool Gatherer::Launch(GatherArguments& arguments, std::span<const GatherArray> arrays, const uint64_t* sources,
                      void* stream) {
  int64_t most_elements = 0;
  for (size_t index = 0; index < arrays.size(); ++index) {
    GatherArray array = arrays[index];
    array.source = sources[index];
    arguments.arrays[index] = Simplified(array);
    most_elements = std::max(most_elements, arguments.arrays[index].elements);
  }
  const int64_t blocks =
      std::max<int64_t>(1, std::min(most_elements / kGatherThreads, kMostBlocks / std::ssize(arrays)));
  void* parameter = &arguments;
  return TheDriver().launch(function_, blocks, arrays.size(), 1, kGatherThreads, 1, 1, 0, stream, &parameter,
                            nullptr) == 0;
}

}  // namespace recmeter::client
