// Moves a tag to a new version unless someone else has moved it meanwhile, and
// then rolls it back.
//
//   TENSORKEEP_SERVER=127.0.0.1:7450 promote

#include <cstdlib>
#include <iostream>
#include <vector>

#include "tensorkeep/client/client.h"

namespace {

absl::Status Run() {
  const tensorkeep::Client client;

  const auto serving = client.Put("examples/bias:prod", std::vector{0.1F});
  if (!serving.ok()) return serving.status();
  const auto candidate = client.Put("examples/bias", std::vector{0.2F});
  if (!candidate.ok()) return candidate.status();

  const auto promoted =
      client.SetTag(candidate->version.ref, "prod", serving->version.number);
  if (tensorkeep::ReasonOf(promoted.status()) ==
      tensorkeep::Reason::kTagConflict) {
    std::cout << "someone else moved prod first\n";
    return absl::OkStatus();
  }
  if (!promoted.ok()) return promoted.status();
  std::cout << "prod is on @" << promoted->to_version << "\n";

  const auto undone = client.UndoTag("examples/bias:prod");
  if (!undone.ok()) return undone.status();
  std::cout << "prod is back on @" << undone->to_version << "\n";
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}
