// Measures cuda:0, and prints a Markdown table. A measurement that fails or
// finds wrong bytes makes it exit with 1; a missed target does not.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <exception>
#include <filesystem>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "CLI/CLI.hpp"
#include "bench/gpu/rig.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep::bench {
namespace {

constexpr int kRuns = 5;
constexpr double kTargetRatio = 0.9;
constexpr double kTargetSeconds = 0.05;

enum class Goal { kNone, kRatio, kTime };

struct Row {
  double median() const {
    std::vector<double> warm(seconds.begin() + 1, seconds.end());
    std::ranges::sort(warm);
    return warm[warm.size() / 2];
  }

  std::string name;
  absl::StatusOr<double> (GpuRig::*measure)();
  Goal goal = Goal::kNone;
  std::vector<double> seconds;  // The first also fills pools and page tables.
  absl::Status status;
};

// The name of the library's file ends in the driver's release.
std::string DriverFile(const cuda::Driver& driver) {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(driver.init.raw), &info) == 0) return "?";
  return std::filesystem::canonical(info.dli_fname).filename();
}

absl::StatusOr<std::string> DescribeMachine(const cuda::Driver& driver,
                                            cuda::DeviceHandle device) {
  std::array<char, 256> name{};
  int version = 0;
  TK_RETURN_IF_ERROR(driver.device_get_name(name.data(), name.size(), device));
  TK_RETURN_IF_ERROR(driver.driver_get_version(&version));
  return fmt::format("{}, {} (CUDA {}), {} cores", name.data(),
                     DriverFile(driver), cuda::VersionText(version),
                     std::thread::hardware_concurrency());
}

void PrintRow(const Row& row, const Row& baseline, size_t bytes) {
  if (!row.status.ok()) {
    fmt::print("| {} | FAILED | | | | |\n", row.name);
    return;
  }
  const double seconds = row.median();
  fmt::print("| {} | {:.1f} | {:.1f} ", row.name, row.seconds[0] * 1e3,
             seconds * 1e3);
  const auto verdict = [](bool met) { return met ? "met" : "MISSED"; };
  if (row.goal == Goal::kTime) {
    fmt::print("| | | under {} ms: {} |\n", kTargetSeconds * 1e3,
               verdict(seconds < kTargetSeconds));
    return;
  }
  fmt::print("| {:.1f} ", static_cast<double>(bytes) / seconds / 1e9);
  if (!baseline.status.ok()) {
    fmt::print("| | |\n");
    return;
  }
  const double ratio = baseline.median() / seconds;
  fmt::print(
      "| {:.2f}x | {} |\n", ratio,
      row.goal == Goal::kRatio
          ? fmt::format("{}x: {}", kTargetRatio, verdict(ratio >= kTargetRatio))
          : "");
}

absl::Status MeasureGpu(std::string_view size) {
  TK_ASSIGN_OR_RETURN(const uint64_t bytes, ParseBytes(size));
  if (bytes == 0 || bytes % kModelUnitBytes != 0) {
    return Error(Reason::kInvalidRequest,
                 "--size must be a positive multiple of {}",
                 FormatBytes(kModelUnitBytes));
  }
  TK_ASSIGN_OR_RETURN(Device * gpu, FindDevice("cuda:0"));
  if (bytes > gpu->capacity() / 3) {
    return Error(Reason::kInvalidRequest,
                 "--size must be at most a third of the GPU's {}",
                 FormatBytes(gpu->capacity()));
  }
  TK_ASSIGN_OR_RETURN(const cuda::Driver* driver, cuda::LoadDriver());
  cuda::DeviceHandle handle = 0;
  TK_RETURN_IF_ERROR(driver->device_get(&handle, 0));
  TK_ASSIGN_OR_RETURN(const std::string machine,
                      DescribeMachine(*driver, handle));
  cuda::Context context(*driver, 0, handle);
  GpuRig rig(*gpu, context, bytes);
  TK_RETURN_IF_ERROR(rig.Prepare());

  std::vector<Row> rows = {
      {"Baseline: `cuMemcpyHtoD` from pinned memory", &GpuRig::DriverCopy},
      {"`CopyIn` from pinned memory", &GpuRig::CopyInPinned},
      {"`CopyIn` from an attached host copy", &GpuRig::CopyInResident,
       Goal::kRatio},
      {"`CopyOut` to ordinary memory", &GpuRig::CopyOut},
      {"`Pin` to the GPU, from the host's copy", &GpuRig::Pin, Goal::kRatio},
      {"`Attach` on the GPU", &GpuRig::Attach, Goal::kTime},
      {"Get into GPU memory, over loopback", &GpuRig::Get},
      {"Put from GPU memory, to disk", &GpuRig::Put},
  };
  absl::Status status;
  for (int run = 0; run <= kRuns; ++run) {
    for (Row& row : rows) {
      if (!row.status.ok()) continue;
      const absl::StatusOr<double> seconds = (rig.*row.measure)();
      row.status = seconds.status();
      if (seconds.ok()) row.seconds.push_back(*seconds);
      // At once, so that a run that is cut short still tells something.
      std::cerr << fmt::format("run {}: {}: {}\n", run, row.name,
                               seconds.ok()
                                   ? fmt::format("{:.1f} ms", *seconds * 1e3)
                                   : MessageOf(row.status));
      status.Update(About("measurement", row.name, row.status));
    }
  }

  fmt::print("{}. {} in {} tensors; medians of {} runs after the first.\n\n",
             machine, FormatBytes(bytes), kModelTensors, kRuns);
  fmt::print(
      "| Measurement | First, ms | Median, ms | GB/s | Of baseline | Target |\n"
      "|---|--:|--:|--:|--:|---|\n");
  for (const Row& row : rows) PrintRow(row, rows.front(), bytes);
  return status;
}

int GpuMain(int argc, char** argv) {
  std::string size = "1GiB";
  CLI::App app("Measures copies to and from cuda:0, with a server of its own.");
  app.add_option("--size", size, "Of the model")->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  const absl::Status status = MeasureGpu(size);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace tensorkeep::bench

int main(int argc, char** argv) {
  try {
    return tensorkeep::bench::GpuMain(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
