// Saves a model from the program's own memory, and loads it back in place.
//
//   TENSORKEEP_SERVER=127.0.0.1:7450 checkpoint

#include <cstdlib>
#include <iostream>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tensorkeep/client/client.h"

namespace {

namespace tk = tensorkeep;

constexpr uint64_t kWidth = 1024;

// Square matrices, by name.
using Weights = std::map<std::string, std::vector<float>>;

Weights Filled(float value) {
  const std::vector<float> matrix(kWidth * kWidth, value);
  return {{"encoder.weight", matrix}, {"decoder.weight", matrix}};
}

absl::Status Save(const tk::Client& client, const Weights& weights) {
  std::vector<tk::client::BlobView> blobs;
  for (const auto& [name, values] : weights) {
    const auto spec =
        tk::BlobSpec::ForTensor(name, tk::DType::kFloat32, {kWidth, kWidth});
    if (!spec.ok()) return spec.status();
    blobs.push_back({*spec, tk::AsChars(std::span(values))});
  }
  const tk::client::FileView config{"config.json", R"({"width": 1024})"};
  return client
      .Save("examples/checkpoint:latest", blobs, {&config, 1},
            {.metadata = {{"step", "500"}}})
      .status();
}

absl::Status Load(const tk::Client& client, Weights& weights) {
  std::vector<tk::client::Target> targets;
  for (auto& [name, values] : weights) {
    targets.push_back({.selector = {name},
                       .out = tk::AsWritableChars(std::span(values)),
                       .dtype = tk::DType::kFloat32});
  }
  auto loaded = client.LoadInto("examples/checkpoint:latest", targets);
  if (!loaded.ok()) return loaded.status();
  std::cout << "loaded step " << loaded->metadata["step"] << "\n";
  return absl::OkStatus();
}

}  // namespace

int main() {
  const tk::Client client;
  const Weights trained = Filled(0.5F);
  Weights fresh = Filled(0);

  absl::Status status = Save(client, trained);
  if (status.ok()) status = Load(client, fresh);
  if (!status.ok()) {
    std::cerr << status.message() << "\n";
    return EXIT_FAILURE;
  }
  std::cout << "the weights " << (fresh == trained ? "are the same" : "differ")
            << "\n";
  return EXIT_SUCCESS;
}
