// Stores one tensor, and reads it back whole and in part.
//
//   TENSORKEEP_SERVER=127.0.0.1:7450 put_get

#include <array>
#include <cstdlib>
#include <iostream>
#include <vector>

#include "tensorkeep/client/client.h"

namespace {

absl::Status Run() {
  const tensorkeep::Client client;

  const std::vector<float> values = {1, 2, 3, 4, 5, 6};
  const auto commit = client.Put("examples/matrix", values, {2, 3});
  if (!commit.ok()) return commit.status();
  std::cout << "stored " << commit->version.ref << "\n";

  const auto whole = client.Get<float>("examples/matrix");
  if (!whole.ok()) return whole.status();
  std::cout << "read " << whole->size() << " values\n";

  std::array<float, 3> row{};
  const auto spec = client.GetInto("examples/matrix", row, {.slice = {{1, 2}}});
  if (!spec.ok()) return spec.status();
  std::cout << "row 1: " << row[0] << " " << row[1] << " " << row[2] << "\n";
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}
