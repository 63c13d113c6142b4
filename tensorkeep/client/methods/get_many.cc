// Client::GetMany: small values in batches, and then the others as streams.

#include <algorithm>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/methods/loading.h"
#include "tensorkeep/client/net/call.h"

namespace tensorkeep::client {
namespace {

// Few enough that the client unpacks one answer while the server makes another.
constexpr size_t kGetsPerBatch = 256;

// Fills `models`, except where it leaves a ref in `to_stream`.
absl::Status GetInBatches(Operation& operation,
                          std::span<const std::string> refs,
                          const Selector& selector, const ReadOptions& options,
                          std::span<Model> models,
                          std::span<std::string> to_stream) {
  TK_ASSIGN_OR_RETURN(DeviceChoice choice, DeviceChoice::Parse(options.device));
  size_t wanted = refs.size();
  for (size_t done = 0; done < refs.size();) {
    v1::BatchGetRequest request;
    request.set_allow_partial(true);
    for (const std::string& ref :
         refs.subspan(done, std::min(wanted, refs.size() - done))) {
      *request.add_gets() = GetOf(ref, options, selector, /*describe=*/true);
    }
    v1::BatchGetResponse response;
    TK_RETURN_IF_ERROR(Call(operation, "BatchGet", request, response));
    if (response.results().empty() ||
        response.results_size() > request.gets_size()) {
      return BadAnswer("answered other gets than it was asked");
    }
    for (const v1::GetResponse& result : response.results()) {
      TK_ASSIGN_OR_RETURN(std::optional<BlobSpec> spec,
                          SpecIn(result, /*describe=*/true));
      if (spec) {
        TK_ASSIGN_OR_RETURN(models[done],
                            ModelOf(result, *std::move(spec), choice));
      } else {
        to_stream[done] = RefToStream(result);
      }
      ++done;
    }
    wanted = 2 * static_cast<size_t>(response.results_size());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Model>> Client::GetMany(
    std::span<const std::string> refs, const Selector& selector,
    const ReadOptions& options) const {
  TK_ASSIGN_OR_RETURN(DeviceChoice choice, DeviceChoice::Parse(options.device));
  CallOptions call = options.call;
  call.progress = nullptr;  // It would start over with each stream.
  Operation operation(*connection_, call);
  std::vector<Model> models(refs.size());
  std::vector<std::string> to_stream(refs.size());
  TK_RETURN_IF_ERROR(operation.RunJobs(
      (refs.size() + kGetsPerBatch - 1) / kGetsPerBatch,
      connection_->options().streams, [&](size_t job, int /*lane*/) {
        const size_t first = job * kGetsPerBatch;
        return GetInBatches(
            operation,
            refs.subspan(first, std::min(kGetsPerBatch, refs.size() - first)),
            selector, options, std::span(models).subspan(first),
            std::span(to_stream).subspan(first));
      }));
  for (size_t i = 0; i < refs.size(); ++i) {
    if (to_stream[i].empty()) continue;
    TK_ASSIGN_OR_RETURN(models[i], LoadModel(operation, to_stream[i], options,
                                             {&selector, 1}, choice));
  }
  return models;
}

}  // namespace tensorkeep::client
