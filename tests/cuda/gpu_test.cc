#include "tests/cuda/gpu_test.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "gmock/gmock.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

// Null on any other driver. Loading the library does not start CUDA.
template <typename Signature>
Signature* FindControl(const char* name) {
  static void* const kLibrary = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (kLibrary == nullptr) return nullptr;
  return reinterpret_cast<Signature*>(dlsym(kLibrary, name));
}

template <typename Signature>
Signature& Control(const char* name) {
  auto* control = FindControl<Signature>(name);
  if (control == nullptr) {
    ADD_FAILURE() << "only the simulated driver has " << name;
    std::abort();
  }
  return *control;
}

// SIGALRM ends a test that hangs, so that the bundle has time for the rest.
class Watchdog final : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    alarm(kMaxTestSeconds);
  }
};

}  // namespace

bool OnSimulatedGpu() {
  return FindControl<void()>("SimulatedCensus") != nullptr;
}

cuda::simulated::Census TakeGpuCensus() {
  cuda::simulated::Census census;
  Control<decltype(cuda::simulated::SimulatedCensus)>("SimulatedCensus")(
      &census);
  return census;
}

size_t CountDriverCalls(const char* function) {
  return Control<decltype(cuda::simulated::SimulatedCalls)>("SimulatedCalls")(
      function);
}

void FailDriverCall(const char* function, size_t nth, cuda::Result result) {
  Control<decltype(cuda::simulated::SimulatedFail)>("SimulatedFail")(
      function, nth, static_cast<int>(result));
}

}  // namespace tensorkeep

int main(int argc, char** argv) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::InitGoogleMock(&argc, argv);
  if (!testing::internal::InDeathTestChild() && !GTEST_FLAG_GET(list_tests)) {
    const auto gpu = tensorkeep::FindDevice("cuda:0");
    if (!gpu.ok()) {
      // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing else sets variables yet.
      const char* variable = std::getenv("TENSORKEEP_REQUIRE_GPU");
      const bool required =
          variable != nullptr && std::string_view(variable) == "1";
      std::cerr << (required ? "FAILED: " : "SKIPPED: ")
                << gpu.status().message() << "\n";
      return required ? 1 : 77;
    }
    std::cout << "cuda:0 is " << (*gpu)->identity()
              << (tensorkeep::OnSimulatedGpu() ? ", simulated\n" : "\n");
  }
  testing::UnitTest::GetInstance()->listeners().Append(
      new tensorkeep::Watchdog);
  return RUN_ALL_TESTS();
}
